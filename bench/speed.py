"""Times lagline beside DuckDB and Holistic Trace Analysis on 1 GB of profiler traces."""

import sys
from dataclasses import dataclass
from pathlib import Path

import measure
from measure import Run

KERNEL_SUMMARY = """
    SELECT rank, name, count(*) AS events, sum(duration_ns) AS total_ns,
           median(duration_ns) AS p50, percentile_cont(duration_ns, 0.99) AS p99
    FROM events
    WHERE clock = 'device' AND kind IN ('kernel', 'collective', 'p2p', 'memory')
    GROUP BY rank, name
"""


@dataclass(frozen=True)
class Case:
    """A set of traces, and the peer that is timed on them."""

    files: int
    gzipped: bool = False
    peer: str = "duckdb"


CASES = {
    "eight-files": Case(files=8),
    "one-file": Case(files=1),
    "gzipped": Case(files=8, gzipped=True),
    "diagnose": Case(files=8, peer="hta"),
}


def compare(lagline: Path, case: Case, folder: Path, gigabytes: float, repeats: int) -> list[Run]:
    """Both have to see all that the generator wrote: its device events, or for a diagnosis its ranks."""
    events = measure.make_traces(folder, case.files, gigabytes, case.gzipped)
    task = ["sql", KERNEL_SUMMARY] if case.peer == "duckdb" else ["diagnose"]
    peer: measure.Command = [sys.executable, measure.TOOLS / "peers.py", case.peer, folder]
    ours, theirs = measure.in_turns([[lagline, *task, folder, "--format", "json"], peer], repeats)
    if case.peer == "duckdb":
        written, seen = events, sum(row["events"] for row in ours.json())
    else:
        written, seen = case.files, ours.json()["jobs"][0]["ranks"]
    if (seen, peer_saw := int(theirs.output.split()[-1])) != (written, written):
        sys.exit(f"the generator wrote {written}; lagline counts {seen}, and {case.peer} {peer_saw}")
    return [ours, theirs]


def main() -> None:
    options = measure.options(__doc__, list(CASES))
    measure.print_header("case", "peer", "lagline", "the peer", "speed-up", "lagline's memory", "the peer's")
    for name in options.case or CASES:
        with measure.scratch() as folder:
            ours, theirs = runs = compare(options.lagline, CASES[name], folder, options.size, options.repeats)
        measure.print_row(
            f"`{name}`",
            {"duckdb": "DuckDB", "hta": "HTA"}[CASES[name].peer],
            *(f"{run.seconds:.2f} s" for run in runs),
            f"{theirs.seconds / ours.seconds:.1f}×",
            *(f"{run.megabytes:,.0f} MB" for run in runs),
        )


if __name__ == "__main__":
    main()
