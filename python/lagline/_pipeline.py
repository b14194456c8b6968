"""A graph of sources, operators and sinks."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, cast

from . import _arguments, _operator
from ._arguments import ArrowStream, Source, Texts
from ._errors import ConfigError
from ._native import load
from ._operator import Operator
from ._table import Table

if TYPE_CHECKING:
    from ._engine import Batches


class Node:
    """A source or an operator in a `Pipeline`, to be given to later nodes as an input."""

    def __init__(self, pipeline: Pipeline, name: str, columns: Batches) -> None:
        self._pipeline, self._name, self._columns = pipeline, name, columns

    @property
    def name(self) -> str:
        return self._name

    @property
    def column_names(self) -> list[str]:
        """The columns it emits. `pyarrow.schema(node)` has their types too."""
        return self._columns.columns()

    def __arrow_c_schema__(self) -> object:
        return self._columns.__arrow_c_schema__()

    def __repr__(self) -> str:
        return f"<lagline.Node {self._name}: {', '.join(self.column_names)}>"


class Pipeline:
    """A graph that is built node by node, and run once. Each node is checked as it is added.

    The kinds and their options are those of a pipeline file. `threads` and `memory_limit` are as for `diagnose`.
    """

    def __init__(self, *, threads: int | None = None, memory_limit: int | None = None) -> None:
        self._engine = partial(_arguments.engine, threads, memory_limit)
        self._graph = load().Graph(self._engine())

    def source(self, name: str, kind: str | ArrowStream, /, **options: object) -> Node:
        """Adds a source of a kind such as `files` or `simulate`, or the rows of a table as they are."""
        if isinstance(kind, str):
            return Node(self, name, self._graph.source(name, kind, _arguments.options(options)))
        if not _arguments.is_table(kind):
            raise TypeError(f"expected a kind of source, or a table with __arrow_c_stream__, not {type(kind).__name__}")
        if options:
            raise ConfigError(f"node `{name}`: a table takes no options")
        return Node(self, name, self._graph.table(name, _arguments.table(kind)))

    def events(
        self,
        name: str,
        source: Source,
        /,
        *,
        job: str | None = None,
        only_job: str | None = None,
        step_marker: str | None = None,
        comm_kernels: Texts = (),
        pattern: Texts = (),
        unit: str | None = None,
    ) -> Node:
        """Adds a source of events, from anything that `diagnose` reads."""
        events = _arguments.events(source, job, only_job, step_marker, comm_kernels, pattern, unit)
        return Node(self, name, self._graph.events(name, events))

    def operator(
        self, name: str, inputs: Node | Iterable[Node], kind: str | type[Operator], /, **options: object
    ) -> Node:
        """Adds an operator of a kind such as `zscore`, or a subclass of `Operator`, registered or not."""
        names = self._names(inputs)
        if isinstance(kind, str) and kind not in _operator.registered:
            return Node(self, name, self._graph.operator(name, names, kind, _arguments.options(options), None))
        operator = _operator.registered[kind] if isinstance(kind, str) else kind
        _operator.check_class(operator)
        kind = kind if isinstance(kind, str) else _operator.kind_of(operator)
        return Node(
            self, name, self._graph.operator(name, names, kind, "{}", partial(_operator.plan, operator, options))
        )

    def sink(self, name: str, inputs: Node | Iterable[Node], kind: str, /, **options: object) -> None:
        """Adds a sink of a kind such as `json`, `parquet` or `store`."""
        self._graph.sink(name, self._names(inputs), kind, _arguments.options(options))

    def run(self) -> None:
        """Runs the graph to its end. Ctrl-C abandons it, and nothing more is committed."""
        self._graph.run(None)

    def collect(self, node: Node) -> Table:
        """Runs the graph to its end, and returns all the output of `node`."""
        (name,) = self._names([node])
        return Table(cast("Batches", self._graph.run(name)))

    def stop(self) -> None:
        """Ends the sources, from another thread. The rows already read pass through, and sinks commit."""
        self._graph.stop()

    def sql(self, query: str) -> Table:
        """Queries the graph, before, while or after it runs.

        Each node is a table of its recent output. `nodes`, `edges` and `stats` describe the graph itself.
        """
        return Table(self._graph.sql(self._engine(), query, _operator.registered_plans()))

    def _names(self, inputs: Node | Iterable[Node]) -> list[str]:
        nodes = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
        for node in nodes:
            if not isinstance(node, Node):
                raise TypeError(f"expected a node that `source`, `events` or `operator` returned, not {node!r}")
            if node._pipeline is not self:
                raise ConfigError(f"the node `{node.name}` belongs to another pipeline")
        return [node.name for node in nodes]
