"""Records real PyTorch jobs on gloo with known faults, for the accuracy benchmark.

Each job becomes a folder with a trace for each rank and `truth.json`, the faults that were injected. Run it with a
Python that has PyTorch, on a machine that is otherwise idle: other load adds stalls that `truth.json` does not list.

    python bench/record_gloo.py [JOB...]
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
TRAIN = BENCH.parent / "examples" / "gloo-job" / "train.py"
FIRST_RECORDED_STEP = 3
# These take a third of a trace, and say nothing of time.
DROPPED_ARGUMENTS = ("Concrete Inputs", "Input Strides", "Ev Idx", "Record function id", "Fwd thread id")
FLOW_PHASES = ("s", "f")


@dataclass(frozen=True)
class Job:
    """The options of `train.py`. A healthy step takes about 200 ms."""

    fault: str = "none"
    ranks: tuple[int, ...] = ()
    delay_ms: int = 0
    from_step: int = 0
    at_steps: tuple[int, ...] = ()
    world_size: int = 4
    steps: int = 12

    def flags(self) -> list[str]:
        flags = ["--world-size", self.world_size, "--steps", self.steps]
        if self.fault != "none":
            when = ["--at-steps", *self.at_steps] if self.at_steps else ["--from-step", self.from_step]
            flags += ["--fault", self.fault, "--ranks", *self.ranks, "--delay-ms", self.delay_ms, *when]
        return [str(flag) for flag in flags]

    def faults(self) -> list[dict[str, object]]:
        if self.fault == "none":
            return []
        fault: dict[str, object] = {
            "cause": "compute" if self.fault == "compute" else "host",
            "ranks": self.ranks if len(self.ranks) < self.world_size else [],
            "first_step": min(self.at_steps, default=max(self.from_step, FIRST_RECORDED_STEP)),
        }
        return [fault | {"steps": self.at_steps} if self.at_steps else fault]


JOBS = {
    "healthy-2-ranks": Job(world_size=2, steps=16),
    "healthy-3-ranks": Job(world_size=3),
    "healthy-4-ranks": Job(),
    "loader": Job("loader", ranks=(1,), delay_ms=60),
    "loader-onset": Job("loader", ranks=(3,), delay_ms=100, from_step=10, steps=14),
    "loader-all-ranks": Job("loader", ranks=(0, 1, 2), delay_ms=200, world_size=3),
    "compute": Job("compute", ranks=(0,), delay_ms=45),
    "compute-onset": Job("compute", ranks=(2,), delay_ms=90, from_step=9, steps=14),
    "rare-stalls": Job("stall", ranks=(1,), delay_ms=700, at_steps=(7, 14), steps=16),
}


def shrink(trace_file: Path) -> bytes:
    """The trace without the arrows between operators and the bulkiest arguments. All times stay as recorded."""
    trace = json.loads(gzip.decompress(trace_file.read_bytes()))
    trace["traceEvents"] = [event for event in trace["traceEvents"] if event["ph"] not in FLOW_PHASES]
    for event in trace["traceEvents"]:
        for argument in DROPPED_ARGUMENTS:
            event.get("args", {}).pop(argument, None)
    return gzip.compress(json.dumps(trace, separators=(",", ":")).encode(), mtime=0)


def record(job: Job, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, str(TRAIN), "--out", scratch, *job.flags()], check=True)
        folder.mkdir(parents=True, exist_ok=True)
        for trace_file in Path(scratch).iterdir():
            (folder / trace_file.name).write_bytes(shrink(trace_file))
    (folder / "truth.json").write_text(json.dumps({"faults": job.faults()}) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--out", type=Path, default=BENCH / "recordings", help="the folder for the jobs' folders")
    args = parser.parse_args()
    if unknown := [name for name in args.jobs if name not in JOBS]:
        parser.error(f"unknown job {unknown[0]}; the jobs are {', '.join(JOBS)}")
    for name in args.jobs or JOBS:
        record(JOBS[name], args.out / name)
        print(f"recorded {args.out / name}")


if __name__ == "__main__":
    main()
