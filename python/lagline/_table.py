"""The rows that a query or a pipeline gives."""

from __future__ import annotations

import html
import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._errors import LaglineError

if TYPE_CHECKING:
    from ._engine import Batches

_SHOWN_ROWS = 20
_SHOWN_CHARACTERS = 60


class Table:
    """Arrow data in memory. pyarrow, pandas, Polars and DuckDB take it without a copy, any number of times."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    @property
    def column_names(self) -> list[str]:
        return self._batches.columns()

    def to_pyarrow(self) -> Any:
        """A `pyarrow.Table` over the same memory."""
        return importlib.import_module("pyarrow").table(self)

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` over the same memory; it needs pyarrow.

        Its columns have Arrow's types, as NumPy's would round a time in nanoseconds in any column with a null.
        """
        return self.to_pyarrow().to_pandas(types_mapper=importlib.import_module("pandas").ArrowDtype)

    def to_polars(self) -> Any:
        """A `polars.DataFrame`."""
        return importlib.import_module("polars").DataFrame(self)

    def to_pylist(self) -> list[dict[str, Any]]:
        """A dict for each row; it needs no other package. Decimals become floats, and dates and times text."""
        names = self.column_names
        for name in names:
            if names.count(name) > 1:
                raise LaglineError(f"several columns are called `{name}`; rename them with AS")
        return [dict(zip(names, row)) for row in self._rows(len(self))]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._batches.__arrow_c_stream__(requested_schema)

    def __arrow_c_schema__(self) -> object:
        return self._batches.__arrow_c_schema__()

    def __len__(self) -> int:
        return len(self._batches)

    def __repr__(self) -> str:
        lines = self._shown()
        widths = [max(map(len, column)) for column in zip(*lines)]
        padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([*padded, f"({self._count()})"])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        names, *rows = self._shown()
        body = "".join(row("td", cells) for cells in rows)
        return f"<table><thead>{row('th', names)}</thead><tbody>{body}</tbody></table><p>{self._count()}</p>"

    def _shown(self) -> list[list[str]]:
        return [[_cell(value) for value in row] for row in (self.column_names, *self._rows(_SHOWN_ROWS))]

    def _rows(self, limit: int) -> Iterator[tuple[Any, ...]]:
        return zip(*(self._batches.values(column, limit) for column in range(len(self.column_names))))

    def _count(self) -> str:
        if len(self) > _SHOWN_ROWS:
            return f"the first {_SHOWN_ROWS} of {len(self):,} rows"
        return "1 row" if len(self) == 1 else f"{len(self)} rows"


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    # Names from a trace can hold a terminal's escape codes.
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "..."
