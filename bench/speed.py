"""Times lagline beside DuckDB on large profiler traces, and checks that both count the same events.

Needs a release build of lagline, `pip install duckdb`, and the trace generator and DuckDB query in ../shared/bench.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
TOOLS = REPOSITORY.parent / "shared" / "bench"

KERNEL_SUMMARY = """
    SELECT rank, name, count(*) AS events, sum(duration_ns) AS total_ns,
           median(duration_ns) AS p50, percentile_cont(duration_ns, 0.99) AS p99
    FROM events
    WHERE clock = 'device' AND kind IN ('kernel', 'collective', 'p2p', 'memory')
    GROUP BY rank, name
"""


@dataclass(frozen=True)
class Case:
    """A set of traces to time."""

    files: int
    gzipped: bool = False


CASES = {
    "eight-files": Case(files=8),
    "one-file": Case(files=1),
    "gzipped": Case(files=8, gzipped=True),
}


@dataclass(frozen=True)
class Run:
    """What one process printed, and what it cost."""

    output: str
    seconds: float
    megabytes: float


def run(command: list[str]) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(output, seconds, usage.ru_maxrss * unit / 1e6)


def make_traces(case: Case, total_bytes: int, folder: Path) -> int:
    """Writes the traces of a case, and returns how many device events they hold."""
    made = run([sys.executable, str(TOOLS / "tile.py"), str(folder), str(case.files), str(total_bytes // case.files)])
    if case.gzipped:
        for path in sorted(folder.iterdir()):
            with path.open("rb") as plain, gzip.open(f"{path}.gz", "wb", compresslevel=6) as packed:
                shutil.copyfileobj(plain, packed)
            path.unlink()
    return int(made.output)


def compare(lagline: Path, folder: Path, events: int, repeats: int) -> tuple[list[Run], list[Run]]:
    """Runs the two in turns, so that a busy moment of the machine hits both."""
    ours, theirs = [], []
    for _ in range(repeats):
        theirs.append(run([sys.executable, str(TOOLS / "peers.py"), "duckdb", str(folder)]))
        ours.append(run([str(lagline), "sql", "--format", "json", KERNEL_SUMMARY, str(folder)]))
        counts = sum(row["events"] for row in json.loads(ours[-1].output)), int(theirs[-1].output.split()[-1])
        if counts != (events, events):
            sys.exit(f"the traces hold {events} device events; lagline counts {counts[0]}, DuckDB {counts[1]}")
    return ours, theirs


def table_row(name: str, ours: list[Run], theirs: list[Run]) -> str:
    our_time, their_time = (min(each.seconds for each in runs) for runs in (ours, theirs))
    our_peak, their_peak = (max(each.megabytes for each in runs) for runs in (ours, theirs))
    times = f"{our_time:.2f} s | {their_time:.2f} s | {their_time / our_time:.1f}x"
    return f"| {name} | {times} | {our_peak:.0f} MB | {their_peak:.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="a case to run; by default all")
    parser.add_argument("--lagline", type=Path, default=REPOSITORY / "target" / "release" / "lagline")
    parser.add_argument("--gigabytes", type=float, default=1.0, help="the size of each case's JSON")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if options.repeats < 1 or options.gigabytes <= 0:
        parser.error("--repeats and --gigabytes have to be positive")
    for needed in (options.lagline, TOOLS):
        if not needed.exists():
            parser.error(f"{needed} is missing")

    print("| case | lagline | DuckDB | speed-up | lagline's memory | DuckDB's memory |")
    print("|---|---|---|---|---|---|")
    for name in options.case or CASES:
        with tempfile.TemporaryDirectory(prefix="lagline-bench-") as folder:
            events = make_traces(CASES[name], int(options.gigabytes * 1e9), Path(folder))
            print(table_row(name, *compare(options.lagline, Path(folder), events, options.repeats)), flush=True)


if __name__ == "__main__":
    main()
