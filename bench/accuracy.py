"""Scores lagline's diagnosis, and plain statistical rules, on jobs whose faults are known.

Needs a release build of lagline, and `pip install duckdb numpy`. docs/benchmarks.md states the method.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from accuracy_jobs import RECORDINGS, SETS, Setup, run_set
from accuracy_report import print_mistakes, print_tables

BENCH = Path(__file__).resolve().parent


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lagline", nargs="?", type=Path, default=BENCH.parent / "target/release/lagline")
    parser.add_argument("--set", choices=SETS, action="append", help="only this set; may be repeated")
    parser.add_argument("--seeds", type=seed_range, default="0-299", metavar="FIRST-LAST", help="default: 0-299")
    parser.add_argument("--recordings", type=Path, default=RECORDINGS, metavar="DIR", help="real jobs")
    parser.add_argument("--verbose", action="store_true", help="list each miss, false alarm and large error")
    parser.add_argument("--no-rules", action="store_true", help="score lagline alone")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the jobs that are made here, to use again")
    parser.add_argument("--simulator", type=Path, metavar="LAGLINE", help="another build, to simulate with")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), metavar="N")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    lagline = arguments.lagline.resolve()
    if not lagline.is_file():
        sys.exit(f"{lagline} does not exist: run `cargo build --release`, or name a build")
    has_errors = False
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(arguments.workers) as pool:
        setup = Setup(
            lagline,
            simulator=(arguments.simulator or lagline).resolve(),
            folder=arguments.cache or Path(scratch),
            keeps_jobs=bool(arguments.cache),
            runs_rules=not arguments.no_rules,
            seeds=arguments.seeds,
            recordings=arguments.recordings,
        )
        for name in arguments.set or SETS:
            seeds = f", seeds {setup.seeds.start} to {setup.seeds.stop - 1}" if name == "simulated" else ""
            print(f"## {name.capitalize()} jobs{seeds}\n", flush=True)
            if not (jobs := run_set(setup, name, pool)):
                print("Skipped: its inputs are absent.\n")
                continue
            if arguments.verbose:
                print_mistakes(jobs)
            print_tables(jobs)
            has_errors |= any(job.error for job in jobs)
    return 2 if has_errors else 0


if __name__ == "__main__":
    sys.exit(main())
