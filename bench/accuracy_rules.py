"""The baseline: the four rules of ARGUS (arXiv 2606.20374), with the fixed thresholds of its public reproduction.

The rules only raise flags. They are merged into findings here as a well-meaning reader would merge them.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from accuracy_score import Claim
from numpy.typing import NDArray

COLUMNS = ["rank", "kind", "name", "step", "duration_ns"]

SHIFT_RATIO, SHIFT_POINTS, SHIFT_SCATTER = 1.5, 5, 0.35
JITTER_WIDTH, JITTER_RATIO = 6, 2.0
# The reproduction gives no threshold for z. This is the customary one, and its own cases have a CV over 0.3.
Z_SCORE, Z_SCATTER = 2.0, 0.05
FENCE_IQRS, FENCE_MEDIANS = 1.5, 2.0
QUANTILES = (np.arange(64) + 0.5) / 64

Values = NDArray[np.float64]


def findings(events: pd.DataFrame) -> list[Claim]:
    events = events.dropna(subset=["rank", "duration_ns"])
    of_kind = {kind: events[events["kind"] == kind] for kind in ("step", "phase", "kernel", "collective")}
    step_times = of_kind["step"].groupby("step")["duration_ns"].mean()
    steps, times = [int(step) for step in step_times.index], step_times.to_numpy(dtype=float)

    flagged = {
        "compute": high_z_scores(of_kind["phase"]) | far_distributions(of_kind["kernel"]),
        "communication": far_distributions(of_kind["collective"]),
    }
    claims = [Claim(cause, frozenset(ranks)) for cause, ranks in flagged.items() if ranks]
    if (onset := change_point(times)) is not None:
        claims = [replace(claim, first_step=steps[onset]) for claim in claims or [Claim("slowdown", frozenset())]]
    elif spikes := tuple(steps[index] for index in jitter(times)):
        has_work = len(of_kind["phase"]) + len(of_kind["kernel"]) > 0
        claims.append(Claim("host" if has_work else "slowdown", frozenset(), spikes[0], spikes))
    return claims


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


def high_z_scores(phases: pd.DataFrame) -> set[int]:
    flagged: set[int] = set()
    for _, phase in phases.groupby("name", observed=True):
        means = phase.groupby("rank")["duration_ns"].mean()
        if len(means) > 1 and means.std() > Z_SCATTER * means.mean():
            flagged.update(int(rank) for rank in means.index[means - means.mean() >= Z_SCORE * means.std()])
    return flagged


def far_distributions(events: pd.DataFrame) -> set[int]:
    """The ranks whose mean W1 to the others, for any one name, is beyond the fence."""
    flagged: set[int] = set()
    for _, calls in events.groupby("name", observed=True):
        ranks, durations = calls["rank"].to_numpy(dtype=int), calls["duration_ns"].to_numpy(dtype=float)
        members = np.unique(ranks)
        if len(members) > 1:
            curves = np.array([np.quantile(durations[ranks == rank], QUANTILES) for rank in members])
            scores = np.abs(curves[:, None] - curves[None]).mean(axis=2).sum(axis=1) / (len(members) - 1)
            low, median, high = np.quantile(scores, [0.25, 0.5, 0.75])
            is_far = (scores > high + FENCE_IQRS * (high - low)) & (scores >= FENCE_MEDIANS * median)
            flagged.update(int(rank) for rank in members[is_far])
    return flagged
