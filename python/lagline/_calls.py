"""The functions that take an input and give an answer."""

from __future__ import annotations

from collections.abc import Mapping

from . import _arguments, _operator
from ._arguments import ArrowStream, Path, Source, Texts
from ._comparison import Comparison
from ._errors import InputError
from ._report import Report
from ._table import Table


def diagnose(
    source: Source,
    *,
    min_cost: float | None = None,
    hosts: Path | None = None,
    job: str | None = None,
    only_job: str | None = None,
    step_marker: str | None = None,
    comm_kernels: Texts = (),
    pattern: Texts = (),
    unit: str | None = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> Report:
    """Says which rank holds a job up, since when, why, and at what cost.

    Args:
        source: A file, a folder, a glob, a store or an address such as `s3://bucket/prefix`; several of those; or a
            table of pyarrow, pandas, Polars or DuckDB with columns such as `rank`, `step` and `duration_ms`.
        min_cost: The share of the job's time that a fault has to cost to be a finding; by default 0.02.
        hosts: A file that says where each rank ran: lines of `RANK HOST [DEVICE]`, or a launcher's `HOST [slots=N]`.
        job: Takes all the input as one job of this name.
        only_job: Reads only the job of this name, or with `NAME#N` one run of it.
        step_marker: The name of the host span that marks a step, in place of `ProfilerStep#N`.
        comm_kernels: Kernels whose name holds one of these texts count as communication.
        pattern: Regular expressions for the lines of a log, with named groups such as `step`, `duration` and `rank`.
        unit: The unit of a pattern's `duration` group: `ns`, `us`, `ms`, `s` or `min`.
        threads: How many to work on; by default all cores.
        memory_limit: The most bytes that operators and queries may hold.
    """
    engine = _arguments.engine(threads, memory_limit)
    events = _arguments.events(source, job, only_job, step_marker, comm_kernels, pattern, unit)
    rendered = engine.diagnose(events, min_cost, None if hosts is None else _arguments.path(hosts))
    if rendered is None:
        raise InputError("the input holds no timing events")
    return Report(*rendered)


def compare(
    before: Source,
    after: Source,
    *,
    before_job: str | None = None,
    after_job: str | None = None,
    job: str | None = None,
    only_job: str | None = None,
    step_marker: str | None = None,
    comm_kernels: Texts = (),
    pattern: Texts = (),
    unit: str | None = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> Comparison:
    """Says what got slower or faster between two recordings, and what appeared or vanished.

    `before_job` and `after_job` choose among a side's jobs; by default the one with the most steps is compared.
    The sources and the other options are those of `diagnose`.
    """
    engine = _arguments.engine(threads, memory_limit)
    first, second = (
        _arguments.events(side, job, only_job, step_marker, comm_kernels, pattern, unit) for side in (before, after)
    )
    return Comparison(*engine.compare(first, second, before_job, after_job))


def sql(
    query: str,
    source: Source | None = None,
    *,
    tables: Mapping[str, ArrowStream | Path] | None = None,
    job: str | None = None,
    only_job: str | None = None,
    step_marker: str | None = None,
    comm_kernels: Texts = (),
    pattern: Texts = (),
    unit: str | None = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> Table:
    """Runs one SQL statement. The built-in operators and the registered ones are its table functions.

    `source` gives the tables `events`, `findings` and the other steps of the diagnosis. Each of `tables` is a table in
    memory or a CSV, JSON Lines or Parquet file, taken as it is. The source and the other options are those of
    `diagnose`.
    """
    engine = _arguments.engine(threads, memory_limit)
    events = (
        None if source is None else _arguments.events(source, job, only_job, step_marker, comm_kernels, pattern, unit)
    )
    named = {
        name: _arguments.table(table) if _arguments.is_table(table) else _arguments.path(table)
        for name, table in (tables or {}).items()
    }
    return Table(engine.sql(query, events, named, _operator.registered_plans()))
