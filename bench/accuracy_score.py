"""What counts as right, as wrong, and neither way."""

from dataclasses import dataclass, field
from enum import Enum

# lagline reports what costs about 2%, a step over 3 times its neighbours, and, from step times alone, a shift of 10%.
# Within these bands about those bars, either answer is right.
COST_BAND = (0.01, 0.035)
STALL_BAND = (2.5, 3.5)
SHIFT_BAND = (1.08, 1.13)


class Duty(Enum):
    """Whether a fault has to be reported."""

    MUST = "must be found"
    MAY = "counts neither way"
    MUST_NOT = "too cheap to report"


@dataclass(frozen=True)
class Claim:
    """A finding, or the truth. No ranks stands for all of them too."""

    cause: str
    ranks: frozenset[int]
    first_step: int | None = None
    steps: tuple[int, ...] = ()
    cost: float | None = None
    text: str = ""


@dataclass(frozen=True)
class Fault:
    claim: Claim
    duty: Duty


@dataclass
class Score:
    """One tool's findings on one job, sorted against its faults."""

    hits: list[tuple[Claim, Claim]] = field(default_factory=list)
    misses: list[Claim] = field(default_factory=list)
    false_alarms: list[Claim] = field(default_factory=list)


def duty_of(cost: float, cost_alone: float, step_ratio: float, is_rare: bool, has_only_steps: bool) -> Duty:
    """A fault that another one hides costs little, and yet is there: it may be reported."""
    if not is_rare:
        # A lasting fault is weighed over its own steps.
        cost = max(cost, 1 - 1 / step_ratio)
    if has_only_steps and not is_rare and step_ratio < SHIFT_BAND[1]:
        return Duty.MAY if step_ratio >= SHIFT_BAND[0] else Duty.MUST_NOT
    if cost >= COST_BAND[1] or (is_rare and step_ratio >= STALL_BAND[1]):
        return Duty.MUST
    if max(cost, cost_alone) >= COST_BAND[0] or (is_rare and step_ratio >= STALL_BAND[0]):
        return Duty.MAY
    return Duty.MUST_NOT


def culprits(ranks: list[int], world_size: int | None) -> frozenset[int]:
    return frozenset() if len(set(ranks)) == world_size else frozenset(ranks)


def score(faults: list[Fault], findings: list[Claim]) -> Score:
    """A finding is right if its cause and its set of ranks are exactly a fault's. A fault matches only one finding."""
    result = Score(false_alarms=list(findings))
    for fault in faults:
        truth = fault.claim
        found = next((f for f in result.false_alarms if (f.cause, f.ranks) == (truth.cause, truth.ranks)), None)
        if found and fault.duty != Duty.MUST_NOT:
            result.false_alarms.remove(found)
        if fault.duty == Duty.MUST:
            if found:
                result.hits.append((truth, found))
            else:
                result.misses.append(truth)
    return result


def onset_error(truth: Claim, found: Claim) -> int | None:
    """In steps. A finding that names no first step says that the fault was always there."""
    if truth.first_step is None:
        return None
    return abs(truth.first_step - (found.first_step or 0))


def cost_error(truth: Claim, found: Claim) -> float | None:
    """In percentage points."""
    return None if truth.cost is None or found.cost is None else 100 * abs(truth.cost - found.cost)
