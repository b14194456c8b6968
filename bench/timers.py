"""What the Python timers cost the thread that trains, beside PyTorch's own range. It uses the CPU only.

cargo build --release --package lagline-probe && python bench/timers.py
"""

import argparse
import importlib
import os
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

REPOSITORY = Path(__file__).resolve().parents[1]
ROUNDS = 15


def microseconds(action: Callable[[], object], calls: int) -> float:
    """The median over rounds of this thread's CPU time for one call."""

    def one_round() -> float:
        # The probe's queue empties, so that no event takes the cheaper way of being dropped.
        time.sleep(0.05)
        began = time.thread_time_ns()
        for _ in range(calls):
            action()
        return (time.thread_time_ns() - began) / calls / 1000

    return statistics.median(one_round() for _ in range(ROUNDS))


def ranges(context: Callable[..., Any], *args: str) -> float:
    """The cost of one empty range."""

    def enter_and_leave() -> None:
        with context(*args):
            pass

    return microseconds(enter_and_leave, 10_000)


def training_step(modules: int) -> Callable[[], None]:
    """A step with next to no arithmetic, so that the timers' share of it can be seen."""
    model = torch.nn.Sequential(torch.nn.Linear(1, 1), *(torch.nn.Identity() for _ in range(modules - 2)))
    optimizer, inputs = torch.optim.SGD(model.parameters(), lr=0), torch.ones(1)

    def step() -> None:
        model(inputs).backward()
        optimizer.step()

    return step


def drain(listener: socket.socket, sizes: list[int]) -> None:
    """Stands for the collector."""
    connection, _ = listener.accept()
    while chunk := connection.recv(1 << 20):
        sizes.append(len(chunk))


def main() -> None:
    """Prints a table in Markdown."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--probe", type=Path, default=target / "release/liblagline_probe.so")
    probe = parser.parse_args().probe
    if not probe.exists():
        parser.error(f"there is no {probe}")

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        sizes: list[int] = []
        threading.Thread(target=drain, args=[listener, sizes], daemon=True).start()
        os.environ.update(LAGLINE_SOCKET=f"{folder}/socket", LAGLINE_PROBE=str(probe))
        sys.path.insert(0, str(REPOSITORY / "python"))
        lagline = importlib.import_module("lagline")

        torch.set_num_threads(1)
        rows = {"`lagline.phase`": ranges(lagline.phase, "forward")}
        rows["`torch.profiler.record_function`, with no profiler"] = ranges(torch.profiler.record_function, "forward")
        for state in ["without", "with"]:
            for modules in [10, 1000]:
                rows[f"a step of {modules} empty modules, {state} `instrument()`"] = microseconds(
                    training_step(modules), 200
                )
            lagline.instrument()
        rows["`lagline.step`"] = ranges(lagline.step)

    print("| | µs |\n|---|--:|")
    for name, cost in rows.items():
        print(f"| {name} | {cost:.1f} |")
    print(f"\nThe probe sent {sum(sizes) / 1e6:.1f} MB. PyTorch {torch.__version__}, Python {sys.version.split()[0]}.")


if __name__ == "__main__":
    main()
