"""The baseline: the four rules of ARGUS (arXiv 2606.20374), with the fixed thresholds of its public reproduction.

The rules only raise flags. They are merged into findings here as a well-meaning reader would merge them.
"""

from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
from accuracy_score import Claim
from numpy.typing import NDArray

COLUMNS = "rank, kind, name, step, duration_ns"

SHIFT_RATIO, SHIFT_POINTS, SHIFT_SCATTER = 1.5, 5, 0.35
JITTER_WIDTH, JITTER_RATIO = 6, 2.0
# The reproduction gives no threshold for z. This is the customary one, with a floor on the CV that its cases pass.
Z_SCORE, Z_SCATTER = 2.0, 0.3
FENCE_IQRS, FENCE_MEDIANS = 1.5, 2.0
QUANTILES = [(index + 0.5) / 64 for index in range(64)]

Values = NDArray[np.float64]
# For each name that two ranks or more have: those ranks, and a statistic of each.
ByName = list[tuple[NDArray[np.int64], Values]]


def findings(events: Path) -> list[Claim]:
    """`events` is a Parquet or CSV file."""
    with duckdb.connect(config={"threads": 1}) as db:
        rows = db.read_parquet(str(events)) if events.suffix == ".parquet" else db.read_csv(str(events))
        rows = rows.select(COLUMNS).filter("rank IS NOT NULL AND duration_ns IS NOT NULL")
        step_rows = rows.filter("kind = 'step'").aggregate("step, avg(duration_ns)").order("step").fetchall()
        phases = by_name(rows, "phase", "avg(duration_ns)")
        curve = f"quantile_cont(duration_ns, {QUANTILES})"
        kernels, collectives = by_name(rows, "kernel", curve), by_name(rows, "collective", curve)
    steps, times = [step for step, _ in step_rows], np.array([time for _, time in step_rows], dtype=float)

    flagged = {
        "compute": high_z_scores(phases) | far_distributions(kernels),
        "communication": far_distributions(collectives),
    }
    claims = [Claim(cause, frozenset(ranks), min(steps, default=0)) for cause, ranks in flagged.items() if ranks]
    if (onset := change_point(times)) is not None:
        claims = [replace(claim, first_step=steps[onset]) for claim in claims or [Claim("slowdown", frozenset())]]
    elif spikes := tuple(steps[index] for index in jitter(times)):
        claims.append(Claim("host" if phases or kernels else "slowdown", frozenset(), spikes[0], spikes))
    return claims


def by_name(rows: duckdb.DuckDBPyRelation, kind: str, statistic: str) -> ByName:
    each = rows.filter(f"kind = '{kind}'").aggregate(f"name, rank, {statistic} AS value", "name, rank")
    lists = each.aggregate("list(rank ORDER BY rank), list(value ORDER BY rank)", "name").fetchall()
    return [(np.array(ranks), np.array(values, dtype=float)) for ranks, values in lists if len(ranks) > 1]


def change_point(times: Values) -> int | None:
    ratios = {
        split: times[split:].mean() / times[:split].mean()
        for split in range(SHIFT_POINTS, len(times) - SHIFT_POINTS + 1)
        if all(side.std(ddof=1) <= SHIFT_SCATTER * side.mean() for side in (times[:split], times[split:]))
    }
    best = max(ratios, key=lambda split: ratios[split], default=None)
    return best if best is not None and ratios[best] >= SHIFT_RATIO else None


def jitter(times: Values) -> list[int]:
    """The longest step of each unsteady window."""
    windows = {start: times[start : start + JITTER_WIDTH] for start in range(len(times) - JITTER_WIDTH + 1)}
    unsteady = {start: window for start, window in windows.items() if window.max() >= JITTER_RATIO * window.min()}
    return sorted({start + int(window.argmax()) for start, window in unsteady.items()})


def high_z_scores(phases: ByName) -> set[int]:
    flagged: set[int] = set()
    for ranks, means in phases:
        if (deviation := means.std(ddof=1)) > Z_SCATTER * means.mean():
            flagged.update(ranks[means - means.mean() >= Z_SCORE * deviation].tolist())
    return flagged


def far_distributions(quantiles: ByName) -> set[int]:
    """The ranks whose mean W1 to the others, for any one name, is beyond the fence."""
    flagged: set[int] = set()
    for ranks, curves in quantiles:
        scores = np.abs(curves[:, None] - curves[None]).mean(axis=2).sum(axis=1) / (len(ranks) - 1)
        low, median, high = np.quantile(scores, [0.25, 0.5, 0.75])
        is_far = (scores > high + FENCE_IQRS * (high - low)) & (scores >= FENCE_MEDIANS * median)
        flagged.update(ranks[is_far].tolist())
    return flagged
