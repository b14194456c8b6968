"""Records the console output of real runs of Hugging Face's Trainer, Lightning and Keras, with known faults.

The models are tiny, and sleeps stand for the device's work and for loading. `tests/lagline/real_trainers.rs`
reads the logs. Run this on an idle machine, with a Python that has `requirements-trainers.txt`.

    python bench/record_trainers.py [RUN...]
"""

import gzip
import os
import re
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

os.environ |= {"KERAS_BACKEND": "torch", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}

import keras
import lightning
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from torch.utils.data import DataLoader, Dataset
from transformers import Trainer, TrainingArguments

LOGS = Path(__file__).resolve().parent.parent / "tests" / "lagline" / "real_trainers"
STEP_SECONDS = 0.5
# The seconds of a step, by its number from 1.
Pace = Callable[[int], float]


def steady(step: int) -> float:
    return STEP_SECONDS


def stall(step: int) -> float:
    return 12.0 if step == 70 else STEP_SECONDS


def slowdown(step: int) -> float:
    return 1.6 * STEP_SECONDS if step > 90 else STEP_SECONDS


class Rows(Dataset[dict[str, torch.Tensor]]):
    def __init__(self, count: int, first_seconds: float = 0.0) -> None:
        self.count, self.first_seconds = count, first_seconds

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        time.sleep(self.first_seconds if index == 0 else 0.0)
        return {"x": torch.ones(4), "labels": torch.ones(1)}


class Model(torch.nn.Module):
    def __init__(self, pace: Pace) -> None:
        super().__init__()
        self.layer, self.pace, self.steps = torch.nn.Linear(4, 1), pace, 0

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        self.steps += self.training
        time.sleep(self.pace(self.steps) if self.training else STEP_SECONDS)
        return {"loss": (self.layer(x) - labels).square().mean()}


def run_hugging_face(pace: Pace) -> None:
    arguments = TrainingArguments(
        "out",
        num_train_epochs=1,
        per_device_train_batch_size=1,
        per_device_eval_batch_size=1,
        logging_steps=10,
        eval_strategy="steps",
        eval_steps=40,
        save_steps=40,
        report_to=[],
        use_cpu=True,
    )
    Trainer(Model(pace), arguments, train_dataset=Rows(150), eval_dataset=Rows(10)).train()


class Module(lightning.LightningModule):
    def __init__(self, pace: Pace) -> None:
        super().__init__()
        self.model = Model(pace)

    def training_step(self, batch: dict[str, torch.Tensor]) -> Any:
        return self.model(**batch)["loss"]

    def validation_step(self, batch: dict[str, torch.Tensor]) -> None:
        self.log("val_loss", self.model(**batch)["loss"], prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)


def run_lightning(pace: Pace, loader_start_seconds: float = 0.0) -> None:
    trainer = lightning.Trainer(max_epochs=5, accelerator="cpu", callbacks=[TQDMProgressBar()])
    trainer.fit(Module(pace), DataLoader(Rows(30, loader_start_seconds)), DataLoader(Rows(6)))


def run_keras(pace: Pace) -> None:
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    steps = iter(range(1, 1000))
    sleep = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda batch, logs: time.sleep(pace(next(steps))))
    x, y = torch.ones(10, 4), torch.ones(10, 1)
    model.fit(x, y, batch_size=1, epochs=15, validation_data=(x[:1], y[:1]), callbacks=[sleep], verbose=1)
    model.predict(x, batch_size=1, verbose=1)


RUNS: dict[str, Callable[[], None]] = {
    "hugging-face-healthy": partial(run_hugging_face, steady),
    "hugging-face-stall": partial(run_hugging_face, stall),
    "hugging-face-slowdown": partial(run_hugging_face, slowdown),
    "lightning-healthy": partial(run_lightning, steady),
    "lightning-stall": partial(run_lightning, stall),
    "lightning-slowdown": partial(run_lightning, slowdown),
    "lightning-slow-epoch-start": partial(run_lightning, steady, 6.0),
    "keras-healthy": partial(run_keras, steady),
    "keras-slowdown": partial(run_keras, slowdown),
}


def record(name: str) -> None:
    """Runs in a process of its own, with both of its outputs in one file, as under `> log 2>&1`."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with open("log", "wb") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        with open(1, "w", buffering=1, encoding="utf-8", closefd=False) as out, redirect_stdout(out):
            RUNS[name]()
        without_paths = re.sub(rb"(?<![\w/])(/[\w.-]+){2,}", b"PATH", Path("log").read_bytes())
    (LOGS / f"{name}.log.gz").write_bytes(gzip.compress(without_paths, mtime=0))


def main() -> None:
    LOGS.mkdir(exist_ok=True)
    processes = [get_context("fork").Process(target=record, args=(name,)) for name in sys.argv[1:] or RUNS]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main()
