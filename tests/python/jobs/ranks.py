"""Jobs of several ranks on gloo."""

import multiprocessing
import os
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint
from scenes import main, scene
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor, Partial
from torch.nn.parallel import DistributedDataParallel


def layers(*more):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), *more, nn.Linear(8, 2))
    torch.manual_seed(dist.get_rank())
    return model


def train(model, steps=3, microbatches=1):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        for later in reversed(range(microbatches)):
            with model.no_sync() if later else nullcontext():
                loss = model(torch.randn(2, 4)).square().sum()
                loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


@scene(ranks=2)
def ddp():
    return train(DistributedDataParallel(layers()), microbatches=2)


@scene(ranks=2)
def buffers():
    return train(DistributedDataParallel(layers(nn.BatchNorm1d(8)), find_unused_parameters=True))


@scene(ranks=2)
def uneven():
    model = DistributedDataParallel(layers())
    with model.join():
        loss = train(model, steps=2 + dist.get_rank())
    dist.barrier()
    return loss


@scene(ranks=2)
def fsdp1():
    return train(FullyShardedDataParallel(layers(), device_id=torch.device("cpu")))


@scene(ranks=2)
def fsdp2():
    model, mesh = layers(), init_device_mesh("cpu", (2,))
    for part in [*model, model]:
        fully_shard(part, mesh=mesh)
    return train(model)


@scene(ranks=3)
def calls():
    rank, pair, tensor = dist.get_rank(), dist.new_group([0, 2], group_desc="pair"), torch.ones(6)
    dist.all_reduce(tensor)
    work = dist.all_reduce(tensor, async_op=True)
    while not work.is_completed():
        time.sleep(0.001)
    work.wait()
    dist.broadcast(tensor, 1)
    dist.all_gather([torch.empty(6) for _ in range(3)], tensor)
    dist.all_to_all_single(torch.empty(6), tensor)
    if rank == 0:
        dist.send(tensor, 2, group=pair)
    if rank == 2:
        dist.recv(tensor, 0, group=pair)
    if rank != 1:
        dist.all_reduce(tensor, group=pair)
    dist.barrier()
    return tensor.tolist()


@scene
def other_backend():
    """PyTorch's fake for a backend whose operations the host does not wait for."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", store=FakeStore(), rank=1, world_size=4)
    dist.all_reduce(torch.ones(1))
    model = DistributedDataParallel(layers(), init_sync=False)
    model.register_comm_hook(None, noop_hook)
    train(model, steps=1)


@scene(ranks=1)
def saving():
    model = layers()
    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.checkpoint.save(model.state_dict(), checkpoint_id=folder)
    train(model, steps=1)


@scene
def restarts():
    """Rounds on one store: it grows, loses a rank and then rank 0 before they join, and shrinks. Rank 0 comes last."""
    import torch.testing._internal.distributed.fake_pg  # noqa: F401

    import lagline
    from lagline._torch import job

    def run(path, number, rank, world_size, is_whole):
        store = dist.FileStore(path, -1)
        while rank == 0 and store.add(f"came/{number}", 0) < len(rounds[number][1]) - 1:
            time.sleep(0.01)
        dist.init_process_group("fake", store=store, rank=rank, world_size=world_size)
        store.add(f"came/{number}", 1)
        with lagline.phase(f"round {number}"):
            job._agreement._thread.join(None if is_whole else 0.3)

    rounds = [(2, [0, 1]), (4, [0, 1, 2, 3]), (4, [0, 1, 3]), (4, [0, 1, 2, 3]), (3, [1, 2]), (3, [0, 1, 2])]
    fork = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        for number, (size, ranks) in enumerate(rounds):
            arguments = [(f"{folder}/store", number, rank, size, len(ranks) == size) for rank in ranks]
            processes = [fork.Process(target=run, args=each) for each in arguments]
            for process in processes:
                process.start()
            for process in processes:
                process.join()


@scene(ranks=2)
def futures():
    """Rank 1 comes late to each operation."""
    tensor, store = torch.ones(6), dist.distributed_c10d._get_default_store()

    def reduced():
        return dist.all_reduce(tensor.clone(), async_op=True)

    def twice():
        work = reduced()
        work.get_future().wait()
        work.wait()

    ways = [
        lambda: reduced().get_future().wait(),
        lambda: reduced().get_future().then(lambda done: done.wait()[0] / 2).wait(),
        lambda: torch.futures.wait_all([reduced().get_future(), reduced().get_future()]),
        twice,
    ]
    for number, way in enumerate(ways):
        if dist.get_rank() == 0:
            store.set(f"way/{number}", "")
        else:
            store.wait([f"way/{number}"])
            time.sleep(0.5)
        way()


@scene(ranks=2)
def functional_collectives():
    tensor, world = torch.ones(6), dist.group.WORLD
    results = [functional.all_reduce(tensor, "sum", world).view(2, 3) + 1]
    with torch.device("cpu"):
        results.append(functional.reduce_scatter_tensor(tensor, "sum", 0, world) + 1)
    results += [each + 1 for each in functional.all_reduce_coalesced([tensor, tensor], "sum", world)]
    results.append(DTensor.from_local(tensor, init_device_mesh("cpu", (2,)), [Partial()]).full_tensor())
    dist.barrier()
    return [result.tolist() for result in results]


@scene(ranks=2)
def by_hand():
    model = layers()
    for _ in range(3):
        model(torch.ones(4)).sum().backward()
        dist.all_reduce(model[0].weight.grad)
        with torch.no_grad():
            model[0].weight -= model[0].weight.grad
    model(torch.ones(4))


@scene
def subclass():
    """A group made in Python, which leaves a method to its base."""

    class Own(dist.ProcessGroup):
        pass

    try:
        Own(0, 1).allreduce([torch.ones(1)])
    except Exception as error:
        return type(error).__name__


@scene(ranks=3)
def hang():
    """Rank 1 stays away from the third step for as long as the file HANG exists."""
    model = DistributedDataParallel(layers())
    train(model, steps=2)
    while dist.get_rank() == 1 and "HANG" in os.environ and Path(os.environ["HANG"]).exists():
        time.sleep(0.02)
    train(model, steps=1)


if __name__ == "__main__":
    main()
