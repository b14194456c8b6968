"""Checks what callers pass, and converts it for the engine."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Optional, Protocol, Union, cast

from ._errors import ConfigError
from ._native import load

if TYPE_CHECKING:
    from ._engine import Batches, Engine

_MAX_THREADS = 4096


class ArrowStream(Protocol):
    """A table of pyarrow, pandas, Polars, DuckDB or lagline itself."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Path = Union[str, os.PathLike[str]]
Source = Union[Path, Iterable[Path], ArrowStream]
Texts = Union[str, Iterable[str]]
# The options of the `files` source as JSON, or a table and its job.
Events = Union[str, tuple["Batches", Optional[str]]]


def engine(threads: int | None, memory_limit: int | None) -> Engine:
    if threads is not None and not 1 <= threads <= _MAX_THREADS:
        raise ConfigError(f"`threads` has to be from 1 to {_MAX_THREADS}, not {threads}")
    if isinstance(memory_limit, str):
        raise TypeError(f"`memory_limit` is a number of bytes, such as 2**30, not {memory_limit!r}")
    if memory_limit is not None and memory_limit < 1:
        raise ConfigError(f"`memory_limit` has to be a number of bytes above 0, not {memory_limit}")
    return load().Engine(threads, None if memory_limit is None else int(memory_limit))


def is_table(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__")


def table(value: object) -> Batches:
    polars = sys.modules.get("polars")
    # Polars gives a column of the type Null a buffer, which Arrow's format does not allow.
    if polars and isinstance(value, polars.DataFrame) and polars.Null in value.dtypes:
        value = value.cast({polars.Null: polars.String})
    return load().Batches(cast(ArrowStream, value))


def path(value: object) -> str:
    if not isinstance(value, (str, os.PathLike)):
        raise TypeError(f"expected a path, or a table with __arrow_c_stream__, not {type(value).__name__}")
    return os.path.expanduser(os.fsdecode(value))


def events(
    source: Source,
    job: str | None,
    only_job: str | None,
    step_marker: str | None,
    comm_kernels: Texts,
    pattern: Texts,
    unit: str | None,
) -> Events:
    reading = {"step_marker": step_marker, "comm_kernels": texts(comm_kernels), "pattern": texts(pattern), "unit": unit}
    reading["only_job"] = only_job
    if is_table(source):
        for name, value in reading.items():
            if value:
                raise ConfigError(f"`{name}` says how to read files, and this source is a table")
        if job == "":
            raise ConfigError("option `job` cannot be empty")
        return table(source), job
    # The keys of a mapping, and the columns of a data frame without Arrow, are no paths.
    is_many = isinstance(source, Iterable) and not isinstance(source, (str, bytes)) and not hasattr(source, "keys")
    paths = cast("Iterable[object]", source) if is_many else [source]
    return options({"paths": [path(each) for each in paths], "job": job, **reading})


def texts(given: Texts) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def options(named: Mapping[str, object]) -> str:
    """As JSON, which is what a pipeline file or a query would give."""
    try:
        return json.dumps(named, default=_plain, allow_nan=False)
    except ValueError as error:
        raise ConfigError(f"an option cannot be used: {error}") from None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return path(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return value.tolist()
    raise TypeError(f"an option is a string, a path, a number, a boolean or a list, not {type(value).__name__}")
