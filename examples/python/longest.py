"""An operator in Python, called from SQL. Run it from the repository's root: python examples/python/longest.py"""

from collections import Counter

import pyarrow as pa

import lagline


@lagline.register
class Longest(lagline.Operator):
    """The names that take the most time on each rank."""

    keyed_by = ["rank"]

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self.totals: dict[int, Counter[str]] = {}

    def schema(self, input: pa.Schema) -> pa.Schema:
        return pa.schema([input.field("rank"), ("name", pa.string()), ("total_ms", pa.float64())])

    def push(self, batch: pa.RecordBatch) -> None:
        for row in batch.select(["rank", "name", "duration_ns"]).drop_null().to_pylist():
            self.totals.setdefault(row["rank"], Counter())[row["name"]] += row["duration_ns"]

    def finish(self) -> list[dict[str, object]]:
        return [
            {"rank": rank, "name": name, "total_ms": round(total / 1e6, 1)}
            for rank, totals in self.totals.items()
            for name, total in totals.most_common(self.count)
        ]


QUERY = """
    SELECT * FROM longest((SELECT * FROM events WHERE kind <> 'step'), count => 2)
    ORDER BY rank, total_ms DESC
"""

if __name__ == "__main__":
    print(lagline.sql(QUERY, "examples/gloo-job/traces"))
