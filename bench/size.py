"""Measures how much smaller stores are than their traces, and what the summaries lose."""

import gzip
import sys
from pathlib import Path
from typing import Any

import measure

REAL_TRACE = measure.TOOLS.parent / "data" / "traces" / "single" / "process-groups.json.gz"
KERNELS = "kind IN ('kernel', 'collective', 'p2p', 'memory')"
MERGED_PERCENTILES = f"SELECT * FROM percentiles((SELECT * FROM summaries WHERE {KERNELS}), group_by => ['name'])"
EXACT_PERCENTILES = f"""
    SELECT name, quantile_cont(duration_ns, [0.5, 0.9, 0.99]) AS exact FROM events WHERE {KERNELS} GROUP BY name
"""


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def print_size(what: str, json_bytes: int, folder: Path) -> None:
    kept = size_of(folder)
    measure.print_row(what, f"{json_bytes / 1e6:,.1f} MB", f"{kept / 1e3:,.0f} kB", f"{json_bytes / kept:,.0f}×")


def findings(lagline: Path, path: Path) -> Any:
    report = measure.run([lagline, "diagnose", path, "--format", "json"]).json()
    keys = ("cause", "ranks", "first_step", "steps", "names")
    return report["verdict"], report["jobs"][0]["steps"], [[it[key] for key in keys] for it in report["findings"]]


def percentile_error(lagline: Path, traces: Path, store: Path, events: int) -> float:
    def rows(query: str, path: Path) -> Any:
        return measure.run([lagline, "sql", query, path, "--format", "json"]).json()

    exact = {row["name"]: row["exact"] for row in rows(EXACT_PERCENTILES, traces)}
    merged = rows(MERGED_PERCENTILES, store)
    if sum(row["count"] for row in merged) != events:
        sys.exit(f"the summaries do not count all {events} device events")
    pairs = (zip((row["p50"], row["p90"], row["p99"]), exact[row["name"]], strict=True) for row in merged)
    return float(max(abs(kept - true) / (true or 1) for pair in pairs for kept, true in pair))


def main() -> None:
    options = measure.options(__doc__)
    lagline = options.lagline
    measure.print_header("what is kept", "JSON", "store", "smaller by")
    with measure.scratch() as folder:
        measure.run([lagline, "ingest", REAL_TRACE, "--store", folder / "whole"])
        print_size("all events of a real trace", len(gzip.decompress(REAL_TRACE.read_bytes())), folder / "whole")

        traces, store = folder / "traces", folder / "summed"
        events = measure.make_traces(traces, 1, options.size)
        measure.run([lagline, "ingest", traces, "--store", store, "--summaries-only"])
        print_size("`summaries/` of one long trace", size_of(traces), store / "summaries")
        print_size("its whole summaries-only store", size_of(traces), store)

        if (kept := findings(lagline, store)) != (whole := findings(lagline, traces)):
            sys.exit(f"the store gives {kept}, and the trace {whole}")
        error = percentile_error(lagline, traces, store, events)
    print(f"\nBoth give the same diagnosis of {whole[1]} steps. The worst p50, p90 or p99 is {error:.2%} off.")


if __name__ == "__main__":
    main()
