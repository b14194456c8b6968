"""Scores lagline's diagnosis, and plain statistical rules, on jobs whose faults are known.

Needs a release build of lagline, and `pip install duckdb numpy`. docs/accuracy.md states the method.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from accuracy_jobs import Setup, run_recording, run_seed
from accuracy_report import print_mistakes, print_tables

BENCH = Path(__file__).resolve().parent


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lagline", nargs="?", type=Path, default=BENCH.parent / "target/release/lagline")
    parser.add_argument("--seeds", type=seed_range, default="0-299", metavar="FIRST-LAST", help="default: 0-299")
    parser.add_argument("--recordings", type=Path, default=BENCH / "recordings", metavar="DIR", help="real jobs")
    parser.add_argument("--verbose", action="store_true", help="list each miss, false alarm and large error")
    parser.add_argument("--no-rules", action="store_true", help="score lagline alone")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the simulated jobs here, and use them again")
    parser.add_argument("--simulator", type=Path, metavar="LAGLINE", help="another build, to simulate with")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), metavar="N")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    lagline = arguments.lagline.resolve()
    if not lagline.is_file():
        sys.exit(f"{lagline} does not exist: run `cargo build --release`, or name a build")
    recordings = sorted(truth.parent for truth in arguments.recordings.glob("*/truth.json"))
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(arguments.workers) as pool:
        folder = arguments.cache or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        simulator = (arguments.simulator or lagline).resolve()
        setup = Setup(lagline, simulator, folder, keeps_jobs=bool(arguments.cache), runs_rules=not arguments.no_rules)
        seeds = arguments.seeds
        sets = {
            f"Simulated jobs, seeds {seeds.start} to {seeds.stop - 1}": list(pool.map(partial(run_seed, setup), seeds)),
            "Recorded jobs": list(pool.map(partial(run_recording, setup), recordings)),
        }
    for title, jobs in sets.items():
        if jobs:
            print(f"## {title}\n")
            if arguments.verbose:
                print_mistakes(jobs)
            print_tables(jobs)
    if not recordings:
        print(f"No recordings in {arguments.recordings}; bench/record_gloo.py makes them.")
    return 2 if any(job.error for jobs in sets.values() for job in jobs) else 0


if __name__ == "__main__":
    sys.exit(main())
