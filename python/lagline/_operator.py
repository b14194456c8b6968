"""Operators written in Python. The other half is in the engine's `operator.rs`."""

from __future__ import annotations

import importlib
import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from . import _arguments
from ._errors import ConfigError
from ._native import load

if TYPE_CHECKING:
    from ._engine import Batches

    Plan = Callable[[Batches, str], "Planned"]


class Operator:
    """Turns rows into other rows. A subclass takes its options as the keyword arguments of its `__init__`.

    lagline makes one instance to check the options and columns, and one for each partition of the rows. It calls
    `schema` on each, then `push` and `finish` on one of its own threads. It needs pyarrow.

    `push` and `finish` return or yield their rows, as a table of any Arrow library, a dict of columns or a list of
    dicts. The columns are picked by name and cast to those of `schema`.
    """

    keyed_by: Sequence[str] = ()
    """Rows that agree in these columns go to the same instance. Without any, one instance sees all rows."""
    ordered_by: str | None = None
    """Rows arrive sorted by this column. Without it they come in any order."""

    def schema(self, input: Any) -> Any:
        """Checks the input's `pyarrow.Schema`, and returns that of the output; by default the same."""
        return input

    def push(self, batch: Any) -> Any:
        """Takes a `pyarrow.RecordBatch`, and returns any rows that are ready."""
        raise NotImplementedError(f"{type(self).__name__} needs a method push(self, batch)")

    def finish(self) -> Any:
        """Returns the rows that are left, at the end of the input."""
        return None


_Class = TypeVar("_Class", bound="type[Operator]")
registered: dict[str, type[Operator]] = {}


def register(operator: _Class, *, name: str | None = None) -> _Class:
    """Makes an operator a SQL table function, and a kind that pipelines can name. It can be used as a decorator.

    The name is by default that of the class in snake case. Registering it again replaces it, as a notebook needs.
    """
    check_class(operator)
    name = (kind_of(operator) if name is None else name).lower()
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
        raise ConfigError(f"`{name}` cannot name a SQL function: use letters, digits and underscores")
    if name in load().function_names():
        raise ConfigError(f"`{name}` is a built-in function; register it under another `name`")
    registered[name] = operator
    return operator


def check_class(operator: object) -> None:
    if not (isinstance(operator, type) and issubclass(operator, Operator)):
        raise TypeError(f"expected a subclass of lagline.Operator, not {operator!r}")


def kind_of(operator: type[Operator]) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", operator.__name__).lower()


def registered_plans() -> dict[str, Plan]:
    return {name: partial(plan, operator, {}) for name, operator in registered.items()}


class Planned(NamedTuple):
    output: Batches
    keyed_by: list[str]
    ordered_by: str | None
    start: Callable[[], _Instance]


def plan(operator: type[Operator], own_options: Mapping[str, object], input: Batches, query_options: str) -> Planned:
    """A pipeline's options can be any objects, so they do not pass through the engine as a query's do."""
    options = {**own_options, **json.loads(query_options)}
    try:
        inspect.signature(operator).bind(**options)
    except TypeError as error:
        raise ConfigError(f"the options of {operator.__name__}: {error}") from None
    start = partial(_Instance, operator, options, input)
    trial = start()
    output = _arguments.table(trial.schema.empty_table())
    return Planned(output, _arguments.texts(trial.operator.keyed_by), trial.operator.ordered_by, start)


class _Instance:
    def __init__(self, operator: type[Operator], options: Mapping[str, object], input: Batches) -> None:
        self.arrow = importlib.import_module("pyarrow")
        self.operator = operator(**options)
        self.schema = self.arrow.schema(self.operator.schema(self.arrow.schema(input)))

    def __call__(self, rows: Batches | None) -> Any:
        """Gives the operator these rows, or tells it of the end, and returns what it emits as one table."""
        if rows is None:
            tables = list(self.tables(self.operator.finish()))
        else:
            batches = self.arrow.RecordBatchReader.from_stream(rows)
            tables = [table for batch in batches for table in self.tables(self.operator.push(batch))]
        return self.arrow.Table.from_batches([batch for table in tables for batch in table.to_batches()], self.schema)

    def tables(self, emitted: Any) -> Iterator[Any]:
        if isinstance(emitted, Mapping):
            self.check_columns(list(emitted))
            yield self.arrow.Table.from_pydict(emitted, self.schema)
        elif _arguments.is_table(emitted):
            table = self.arrow.table(emitted)
            self.check_columns(table.column_names)
            yield table.select(self.schema.names).cast(self.schema)
        elif isinstance(emitted, list) and all(isinstance(row, Mapping) for row in emitted):
            for row in emitted:
                self.check_columns(list(row))
            yield self.arrow.Table.from_pylist(emitted, self.schema)
        elif isinstance(emitted, (Iterator, list)):
            for part in emitted:
                yield from self.tables(part)
        elif emitted is not None:
            raise TypeError(
                f"{type(self.operator).__name__} has to emit a table, a dict of columns or a list of dicts, "
                f"not {type(emitted).__name__}"
            )

    def check_columns(self, names: list[str]) -> None:
        for name in self.schema.names:
            if name not in names:
                raise ConfigError(f"{type(self.operator).__name__} emitted rows without `{name}`, which its schema has")
