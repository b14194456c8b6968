"""Times `lagline diagnose` on simulated jobs with one slow rank, as their ranks and their steps grow tenfold."""

import sys
from dataclasses import dataclass
from pathlib import Path

import measure
from measure import Run

SLOW_RANK = 77
# It gives no diagnosis, but says what it costs a good engine to read and sum up the same file.
DUCKDB = """
import duckdb, sys
query = "SELECT sum(n) FROM (SELECT count(*) AS n, median(duration_ns) FROM read_parquet(?) GROUP BY rank, name)"
print(duckdb.execute(query, [sys.argv[1]]).fetchone()[0])
"""


@dataclass(frozen=True)
class Job:
    """Tensor groups of 8 ranks, with gradients reduced across them."""

    ranks: int
    steps: int


CASES = {
    "ranks": (Job(ranks=1024, steps=12), Job(ranks=10240, steps=12)),
    "steps": (Job(ranks=128, steps=300), Job(ranks=128, steps=3000)),
}


def diagnose(lagline: Path, job: Job, repeats: int) -> list[Run]:
    onset = job.steps // 2
    layout = ["--tensor", "8", "--data", str(job.ranks // 8), "--layers", "2", "--steps", str(job.steps)]
    fault = f"compute:ranks={SLOW_RANK},factor=1.5,from={onset}"
    with measure.scratch() as folder:
        events = folder / "events.parquet"
        measure.run([lagline, "simulate", *layout, "--fault", fault, "--output", events])
        peer: measure.Command = [sys.executable, "-c", DUCKDB, events]
        runs = measure.in_turns([[lagline, "diagnose", events, "--format", "json"], peer], repeats)
    found = [(it["cause"], it["ranks"], it["first_step"]) for it in runs[0].json()["findings"]]
    if found != [("compute", [SLOW_RANK], onset)]:
        sys.exit(f"{job} has the fault {fault}, but lagline finds {found}")
    return runs


def main() -> None:
    options = measure.options(__doc__, list(CASES))
    measure.print_header(
        "ranks", "steps", "events", "time", "memory", "of the row above", "DuckDB's time", "its memory"
    )
    for name in options.case or CASES:
        before: Run | None = None
        for sized in CASES[name]:
            job = Job(sized.ranks, max(8, round(sized.steps * options.size)))
            ours, theirs = diagnose(options.lagline, job, options.repeats)
            growth = before and f"{ours.seconds / before.seconds:.1f}×, {ours.megabytes / before.megabytes:.2f}×"
            measure.print_row(
                *(f"{count:,}" for count in (job.ranks, job.steps, int(theirs.output.split()[-1]))),
                *(f"{ours.seconds:.2f} s", f"{ours.megabytes:,.0f} MB", growth or ""),
                *(f"{theirs.seconds:.2f} s", f"{theirs.megabytes:,.0f} MB"),
            )
            before = ours


if __name__ == "__main__":
    main()
