"""Training loops in one process."""

import gc
import io
import itertools
import pickle
import signal
import tempfile
import threading

import torch
from scenes import main, scene
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import lagline


def trainee(optimizer=torch.optim.SGD):
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
    return model, optimizer(model.parameters(), lr=0.1)


def batches(count):
    return torch.randn(count, 2, 4)


def train(model, optimizer, data):
    for batch in data:
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    return [weights.tolist() for weights in model.parameters()]


@scene
def plain():
    return train(*trainee(torch.optim.AdamW), DataLoader(torch.randn(6, 4), batch_size=2, shuffle=True))


@scene
def accumulation():
    model, optimizer = trainee()
    for index, batch in enumerate(DataLoader(batches(6))):
        model(batch).sum().backward()
        if index % 3 == 2:
            optimizer.step()


def train_by_hand(model, data, microbatches=1, target=lambda weights: weights):
    for index, batch in enumerate(data, 1):
        model(batch).sum().backward()
        for weights in model.parameters() if index % microbatches == 0 else []:
            with torch.no_grad():
                target(weights).sub_(weights.grad)
            weights.grad = None


@scene
def accumulation_by_hand():
    train_by_hand(nn.Linear(4, 1), DataLoader(batches(6)), microbatches=2)


@scene
def hidden_update():
    train_by_hand(nn.Linear(4, 1), batches(4), target=lambda weights: weights.data)


@scene
def by_hand_beside_an_optimizer():
    model, _unused = trainee()
    train_by_hand(model, batches(5), microbatches=2)


@scene
def no_module():
    weights = torch.ones(4, requires_grad=True)
    for batch in batches(3):
        (batch @ weights).sum().backward()
        weights.data -= weights.grad


@scene
def accumulation_with_writing_forward():
    model = nn.Embedding(4, 4, max_norm=0.1)
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(3):
        model(torch.arange(4)).sum().backward()
    optimizer.step()


@scene
def two_optimizers():
    model, first = trainee()
    second = torch.optim.Adam(model[0].parameters())
    for batch in batches(3):
        model(batch).sum().backward()
        first.step()
        second.step()


@scene
def adversaries():
    players = trainee(), trainee()
    for batch in batches(3):
        for player in players:
            train(*player, [batch])


@scene
def idle_optimizer():
    _idle = trainee()
    train(*trainee(), DataLoader(batches(3)))


@scene
def idle_optimizer_without_loader():
    _idle = trainee()
    train(*trainee(), batches(4))


@scene
def skipped_step():
    (model, optimizer), scaler = trainee(), torch.amp.GradScaler("cpu", init_scale=8)
    for factor in [1, float("inf"), 1]:
        scaler.scale(model(batches(1)).sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    return scaler.get_scale()


@scene
def closure():
    model, optimizer = trainee()
    for batch in batches(2):
        optimizer.step(lambda batch=batch: model(batch).sum().backward())


@scene
def recomputation():
    model, optimizer = trainee()
    for batch in batches(2):
        checkpoint(model, batch, use_reentrant=False).sum().backward()
        optimizer.step()


@scene
def routines():
    (model, optimizer), teacher = trainee(), nn.Linear(4, 4).eval()
    for step, batch in enumerate(batches(6)):
        with torch.no_grad():
            batch = teacher(batch)
            if step == 4:
                model(batch)
        torch.save(batch, io.BytesIO())
        pickle.dumps(batch)
        if step == 5:
            with tempfile.NamedTemporaryFile() as file:
                torch.save(obj=model, f=file.name)
                assert torch.equal(torch.load(file.name, weights_only=False)[0].bias, model[0].bias)
        train(model, optimizer, [batch])


@scene
def evaluation():
    (model, optimizer), held_out = trainee(), DataLoader(batches(2))
    for step, batch in enumerate(DataLoader(batches(7))):
        train(model, optimizer, [batch])
        for batch in held_out if step in (1, 4) else []:
            with torch.no_grad():
                nn.Softmax(-1)(model(batch))


@scene
def garbage():
    model, optimizer = trainee()
    train(model, optimizer, batches(1))
    gc.collect()
    train(model, optimizer, batches(1))


@scene
def marked_steps():
    model, optimizer = trainee()
    train(model, optimizer, batches(1))
    for number in [50, 51]:
        with lagline.step(number):
            train(model, optimizer, batches(2))


class Transformed(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        with lagline.phase("decode"):
            return nn.Linear(4, 4)(torch.ones(4)).detach()


@scene
def workers():
    model, optimizer = trainee()
    train(model, optimizer, DataLoader(Transformed(), num_workers=1))


@scene
def threads():
    def run():
        model, optimizer = trainee()
        for batch in batches(2):
            other = threading.Thread(target=model, args=[batch])
            other.start()
            other.join()
            train(model, optimizer, [batch])

    trainer = threading.Thread(target=run)
    trainer.start()
    trainer.join()


@scene
def job_errors():
    model, optimizer = trainee()
    errors = []
    for fail in [lambda: model(torch.ones(5)), lambda: optimizer.step(lambda: 1 / 0)]:
        try:
            fail()
        except (RuntimeError, ZeroDivisionError) as error:
            errors.append(type(error).__name__)
    train(model, optimizer, batches(2))
    return errors


@scene
def own_error():
    model, optimizer = trainee()
    train(model, optimizer, batches(1))
    lagline._probe.begin = None
    return train(model, optimizer, batches(2))


@scene
def alarm():
    """The job's signal handler raises while the timers are at work."""
    model, optimizer = trainee()

    def handler(*_):
        raise TimeoutError

    def begin(*args, calls=itertools.count(), original=lagline._probe.begin):  # noqa: B008
        if next(calls) == 0:
            signal.raise_signal(signal.SIGUSR1)
        return original(*args)

    signal.signal(signal.SIGUSR1, handler)
    lagline._probe.begin = begin
    try:
        train(model, optimizer, batches(1))
    except TimeoutError:
        train(model, optimizer, batches(1))
        return "caught"


@scene
def other_tracers():
    model, _ = trainee()
    inputs = (torch.ones(2, 4),)
    return [
        str(torch.fx.symbolic_trace(model).graph),
        torch.export.export(model, inputs).graph_module.code.count("torch.ops"),
    ]


if __name__ == "__main__":
    main()
