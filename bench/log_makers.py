"""Writes long training logs in three styles, each with a step time that rises by a third at its middle."""

import random
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

START = datetime(2025, 3, 1)
BAR_CELLS = " ▏▎▍▌▋▊▉"

#: From the count of steps and a source of noise to the text of each step.
Maker = Callable[[int, random.Random], Iterator[str]]


def clock(steps: int, noise: random.Random) -> Iterator[tuple[int, float, float]]:
    """Each step's number, its seconds, and the seconds since the start."""
    elapsed = 0.0
    for step in range(1, steps + 1):
        seconds = (2.0 if step > steps // 2 else 1.5) * noise.uniform(0.99, 1.01)
        elapsed += seconds
        yield step, seconds, elapsed


def megatron(steps: int, noise: random.Random) -> Iterator[str]:
    """A step on every line, behind srun's label."""
    for step, seconds, elapsed in clock(steps, noise):
        yield (
            f"31:  [{(START + timedelta(seconds=elapsed)).isoformat(' ', 'microseconds')}] "
            f"iteration {step:8d}/{steps:8d} | consumed samples: {step * 288:12d} | "
            f"elapsed time per iteration (ms): {seconds * 1000:.1f} | "
            f"throughput per GPU (TFLOP/s/GPU): {540 / seconds:.1f} | learning rate: {3e-4 * step / steps:.6E} | "
            f"global batch size:   288 | lm loss: {noise.uniform(2, 3):.6E} | loss scale: 1.0 | "
            f"grad norm: {noise.lognormvariate(0, 1):.3f} | params norm: {noise.uniform(660, 670):.3f} | "
            "number of skipped iterations:   0 | number of nan iterations:   0 |\n"
        )


def interval(seconds: float) -> str:
    hours, rest = divmod(int(seconds), 3600)
    return (f"{hours}:" if hours else "") + f"{rest // 60:02d}:{rest % 60:02d}"


def hugging_face(steps: int, noise: random.Random) -> Iterator[str]:
    """The Trainer with `logging_steps=1`: it clears its bar, prints a dict, and draws the bar again."""
    for step, seconds, elapsed in clock(steps, noise):
        full, part = divmod(step * 80 // steps, 8)
        cells = ("█" * full + BAR_CELLS[part]).ljust(10)[:10]
        times = f"{interval(elapsed)}<{interval((steps - step) * seconds)}, {seconds:5.2f}s/it"
        bar = f"\r{step * 100 // steps:3d}%|{cells}| {step}/{steps} [{times}]"
        metrics = {
            "loss": round(noise.uniform(1, 2), 4),
            "grad_norm": noise.lognormvariate(0, 1),
            "learning_rate": 2e-5 * (1 - step / steps),
            "epoch": round(step / steps, 2),
        }
        yield f"{bar}\r{' ' * len(bar)}\r{metrics}\n{bar}"


def nccl(steps: int, noise: random.Random) -> Iterator[str]:
    """With `NCCL_DEBUG_SUBSYS=COLL`: a line for each of 8 ranks and 4 collectives, and then Megatron's."""
    for step, line in enumerate(megatron(steps, noise)):
        calls = []
        for call, name in enumerate(("AllGather", "AllReduce", "ReduceScatter", "AllReduce")):
            for rank in range(8):
                buffer = f"0x7f{noise.getrandbits(24):06x}0000"
                calls.append(
                    f"{24 + rank}: gpu-04:{7100 + rank}:{7300 + rank} [{rank}] NCCL INFO {name}: "
                    f"opCount {step * 4 + call:x} sendbuff {buffer} recvbuff {buffer} count {4096 << call} datatype 9 "
                    f"op 0 root 0 comm 0x55d0c{rank}a3e2f0 [nranks=32] stream 0x55d0c{rank}b1f7c0\n"
                )
        yield "".join(calls) + line


MAKERS: dict[str, Maker] = {"megatron": megatron, "hugging-face": hugging_face, "nccl": nccl}


def write(path: Path, maker: Maker, size: int) -> int:
    """Writes a log of about `size` bytes, and returns how many steps it has."""
    sample = 1000
    steps = size * sample // sum(len(text.encode()) for text in maker(sample, random.Random(0)))
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(maker(steps, random.Random(0)))
    return steps
