"""Checks CUDA events, CUPTI and the NCCL plugin against kernels of known length, and measures their overhead.

It needs a GPU, and PyTorch for it in this Python. `scripts/gpu-check` builds lagline and runs it.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gpu_jobs
import torch

JOB = [sys.executable, gpu_jobs.__file__]
TWO_RANKS = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
# The first steps load kernels and capture the graph.
FIRST_STEP = 3
OVERHEAD_GOAL = 0.003


class Checks:
    """Records jobs, and keeps count of what does not hold."""

    def __init__(self, lagline: Path, folder: Path) -> None:
        self.lagline, self.folder, self.failures, self.runs = lagline, folder, 0, 0

    def record(self, options: list[str], command: list[str]) -> str:
        self.runs += 1
        self.store = self.folder / f"store-{self.runs}"
        return output_of([self.lagline, "record", "--store", self.store, *options, "--", *command])

    def rows(self, query: str) -> list[dict[str, Any]]:
        return list(json.loads(output_of([self.lagline, "sql", query, self.store, "--format", "json"])))

    def values(self, expression: str, condition: str) -> list[float]:
        rows = self.rows(f"SELECT {expression} AS value FROM events WHERE step >= {FIRST_STEP} AND {condition}")
        return [row["value"] for row in rows]

    def expect(self, what: str, values: list[float], known: float, tolerance: float, count: int | None = None) -> None:
        """The median has to be within `tolerance` of `known`, and there have to be `count` values."""
        median = statistics.median(values or [float("nan")])
        worst = max((abs(value - known) for value in values), default=float("nan"))
        holds = abs(median - known) <= tolerance and count in (None, len(values))
        self.say(
            holds, f"{what}: {median:.4f}, known {known:g} ± {tolerance:g}; {len(values)} values, worst {worst:.4f} off"
        )

    def say(self, holds: bool, text: str) -> None:
        self.failures += not holds
        print("ok  " if holds else "FAIL", text, flush=True)


def output_of(command: list[Any]) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout


def ranges(checks: Checks) -> None:
    checks.record(["--kernels", "--keep", "all"], [*JOB, "ranges"])
    steps = gpu_jobs.STEPS - FIRST_STEP
    for name in [f"spin {known}" for known in gpu_jobs.SPIN_MS] + ["replay 3.0", "side 7.0"]:
        known = float(name.split()[1])
        timed = checks.values("duration_ns / 1e6", f"kind = 'phase' AND clock = 'device' AND name = '{name}'")
        checks.expect(f"CUDA events, {name} (ms)", timed, known, 0.02, steps)
        near = f"kind = 'kernel' AND name = 'spin' AND abs(duration_ns / 1e6 / {known} - 1) < 0.15"
        checks.expect(f"CUPTI, {name} (ms)", checks.values("duration_ns / 1e6", near), known, 0.01, steps)
    host = checks.values("duration_ns / 1e6", "kind = 'phase' AND clock = 'host' AND name = 'spin 20.0'")
    checks.expect("the host's time in a range of 20 ms, which a wait would raise (ms)", host, 0, 0.5, steps)
    offsets = checks.rows(f"""
        SELECT (k.start_ns - p.start_ns) / 1e6 AS ms FROM events k JOIN events p ON k.step = p.step
        WHERE k.kind = 'kernel' AND k.duration_ns > 15e6 AND p.name = 'spin 20.0' AND p.clock = 'device'
        AND k.step >= {FIRST_STEP}""")
    checks.expect("CUPTI's start less CUDA events', same step (ms)", [row["ms"] for row in offsets], 0, 0.2, steps)


def collectives(checks: Checks) -> None:
    printed = checks.record(["--keep", "all"], [*TWO_RANKS, gpu_jobs.__file__, "collectives"])
    pairs = checks.rows(f"""
        SELECT a.step, (a.duration_ns - b.duration_ns) / 1e6 AS waited, a.bytes,
            (a.duration_ns - p.duration_ns) / 1e6 AS gap
        FROM events a JOIN events b ON a.comm = b.comm AND a.seq = b.seq AND a.name = b.name AND a.step = b.step
        JOIN events p ON p.step = a.step AND p.rank = 0 AND p.name = 'reduce' AND p.clock = 'device'
        WHERE a.kind = 'collective' AND a.clock = 'device' AND a.rank = 0 AND b.rank = 1
        AND a.step >= {gpu_jobs.LATE_FROM_STEP}""")
    count = gpu_jobs.STEPS - gpu_jobs.LATE_FROM_STEP
    # Ranks that share a GPU take turns on it, of a few milliseconds each.
    checks.expect("NCCL, the wait for a late rank (ms)", [row["waited"] for row in pairs], gpu_jobs.LATE_MS, 6, count)
    checks.expect("NCCL's duration less CUDA events' (ms)", [row["gap"] for row in pairs], 0, 3, count)
    checks.expect("NCCL, bytes", [row["bytes"] for row in pairs], 4 * gpu_jobs.REDUCED_FLOATS, 0, count)
    sent = checks.values("bytes", "kind = 'p2p' AND duration_ns > 0")
    checks.expect("NCCL, sends and receives", sent, 4 * gpu_jobs.REDUCED_FLOATS, 0, 2 * (gpu_jobs.STEPS - FIRST_STEP))
    found = [(row["ranks"], row["first_step"]) for row in checks.rows("SELECT ranks, first_step FROM findings")]
    checks.say(found == [([1], gpu_jobs.LATE_FROM_STEP)], f"the findings' ranks and onsets: {found}")
    checks.say("rank 1" in printed, f"the live finding: {printed.partition(chr(10))[0]}")


def overhead(checks: Checks, rounds: int) -> None:
    def step_ms(options: list[str] | None) -> float:
        command = [*JOB, "training"]
        printed = output_of(command) if options is None else checks.record(options, command)
        return next(float(line) for line in printed.splitlines() if line[:1].isdigit())

    ways = {"plain": None, "record": [], "record --kernels": ["--kernels"]}
    times = dict(
        zip(ways, zip(*[[step_ms(way) for way in ways.values()] for _ in range(rounds)], strict=True), strict=True)
    )
    for way, runs in times.items():
        share = statistics.median(runs) / statistics.median(times["plain"]) - 1
        listed = ", ".join(f"{run:.2f}" for run in runs)
        print(f"     {way}: {share:+.2%} of a step (goal {OVERHEAD_GOAL:.1%}); each run's median: {listed} ms")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lagline", type=Path, help="the command, with the probe beside it")
    parser.add_argument("--rounds", type=int, default=5, help="runs of the training job, each way")
    parser.add_argument("--stores", type=Path, help="keep the recordings in this folder")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    nccl = ".".join(map(str, torch.cuda.nccl.version()))
    print(f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}; PyTorch {torch.__version__}, NCCL {nccl}")
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(args.lagline, args.stores or Path(folder))
        for check in (ranges, collectives, lambda checks: overhead(checks, args.rounds)):
            try:
                check(checks)
            except subprocess.SubprocessError as error:
                checks.say(False, str(error))
    return int(checks.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
