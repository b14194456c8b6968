"""What a diagnosis says. The fields are those of its JSON."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar, overload

from ._rendered import Rendered

Verdict = Literal["problem", "healthy", "inconclusive"]
Ending = Literal["finished", "crash", "hang", "time_limit", "preempted", "cancelled"]
_Record = TypeVar("_Record", "Split", "Job", "Finding", "Suspect", "Note")


@dataclass(frozen=True)
class Split:
    """The shares of all ranks' time, which add up to 1."""

    busy: float
    """Computing."""
    idle: float
    """With nothing to do, because the host is late."""
    wait: float
    """Waiting for other ranks."""
    transfer: float
    """Moving data, with no computing to hide it."""
    unknown: float = 0.0
    """Waiting or moving data: the recording cannot tell which, as it lacks the other side of the exchange."""


@dataclass(frozen=True)
class Job:
    """One job, healthy or not."""

    job: str
    verdict: Verdict
    ranks: int
    """How many were seen."""
    world_size: int | None
    """How many ranks it has, where that was recorded."""
    steps: int
    """How many were seen."""
    first_step: int | None
    last_step: int | None
    step_ms: float | None
    """The median step."""
    slowdown: float | None
    """The actual time over the time with no straggling, where that can be known."""
    split: Split | None
    """How a step divides, where more than its length was recorded."""
    trust: list[str]
    """What the diagnosis rests on, and what it lacks."""
    advice: str | None
    """What to record in order to learn more."""
    job_run: int = 1
    """Which run of that name it is, from 1."""
    error: str | None = None
    """Why it could not be diagnosed at all."""
    ending: Ending | None = None
    """How it ended, if the input says."""


@dataclass(frozen=True)
class Finding:
    """One fault."""

    job: str
    cause: str
    """`compute`, `communication`, `host`, `stage_imbalance`, `data_imbalance`, `hang`, `crash` or `slowdown`."""
    ranks: list[int]
    """The culprits, never those who wait. Empty if they cannot be known, or if all ranks are equally slow."""
    hosts: list[str]
    """The machines of those ranks, each once."""
    devices: list[int]
    """The device of each of those ranks on its machine; empty unless all are known."""
    first_step: int | None
    last_step: int | None
    steps: list[int]
    """Every step that has it, for an intermittent fault."""
    pattern: str
    """`persistent`, `onset`, `intermittent` or `drift`."""
    rate_ms_per_step: float | None
    """Of a drift: the milliseconds by which it grows from one step to the next."""
    names: list[str]
    """The kernels, phases or host functions that carry the excess, most of it first."""
    ratio: float
    """The slow thing's time over its normal time."""
    cost: float
    """The share of the observed time that fixing it would save, from 0 to 1."""
    summary: str
    """Who and what, in one sentence."""
    evidence: list[str]
    ruled_out: list[str]
    """The other causes that the data speaks against."""
    sql: str
    """A query over the same input that shows the evidence."""
    advice: str
    """What to try, and whether draining a machine would help."""
    active_cost: float = 0.0
    """The share of the time of its own steps that fixing it would save."""
    job_run: int = 1
    """Which run of that name it is, from 1."""
    reason: str | None = None
    """What is known beyond the cause, such as `gpu_memory` or `exception` for a crash."""


@dataclass(frozen=True)
class Suspect:
    """Ranks that stood out, but not clearly enough for a finding."""

    job: str
    cause: str
    """The likely cause."""
    ranks: list[int]
    summary: str
    """What was seen."""
    job_run: int = 1
    """Which run of that name it is, from 1."""


@dataclass(frozen=True)
class Note:
    """Something slow that is no fault, such as warm-up or a checkpoint."""

    job: str
    kind: str
    steps: list[int]
    """The steps it is about, unless it is about a range or all of them."""
    text: str
    job_run: int = 1
    """Which run of that name it is, from 1."""


class Report(Rendered):
    """The result of `diagnose`. It is also the sequence of its findings, and so false if there is none."""

    verdict: Verdict
    """The worst verdict of any job."""
    jobs: list[Job]
    findings: list[Finding]
    """One for each fault, the costliest first."""
    suspects: list[Suspect]
    """Ranks that stood out, but not clearly enough for a finding. A job with one is not healthy."""
    notes: list[Note]

    def __init__(self, as_json: str, as_text: str, as_html: str) -> None:
        super().__init__(as_json, as_text, as_html)
        report = self.to_dict()
        self.verdict = report["verdict"]
        self.jobs = [_of(Job, {**job, "split": job["split"] and _of(Split, job["split"])}) for job in report["jobs"]]
        self.findings = [_of(Finding, finding) for finding in report["findings"]]
        self.suspects = [_of(Suspect, suspect) for suspect in report["suspects"]]
        self.notes = [_of(Note, note) for note in report["notes"]]

    def __len__(self) -> int:
        return len(self.findings)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> list[Finding]: ...
    def __getitem__(self, index: int | slice) -> Finding | list[Finding]:
        return self.findings[index]


def _of(kind: type[_Record], values: dict[str, Any]) -> _Record:
    return kind(**{field.name: values[field.name] for field in fields(kind)})
