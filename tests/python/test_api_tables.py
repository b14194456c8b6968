"""`sql`, and the tables of each library on their way in and out."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lagline


def with_texts_as(kind):
    def make(columns):
        table = pa.table(columns)
        return table.cast(pa.schema((f.name, kind if f.type == pa.string() else f.type) for f in table.schema))

    return make


LIBRARIES = {
    "pyarrow": pa.table,
    "batch": pa.record_batch,
    "reader": lambda columns: pa.table(columns).to_reader(max_chunksize=7),
    "string views": with_texts_as(pa.string_view()),
    "large strings": with_texts_as(pa.large_string()),
    "pandas": pd.DataFrame,
    "pandas, reordered": lambda columns: pd.DataFrame(columns).sample(frac=1, random_state=1),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype(dict.fromkeys(["name", "rank"], "category")),
    "polars": pl.DataFrame,
    "polars, an empty column": lambda columns: pl.DataFrame(columns).with_columns(device=None),
    "polars categories": lambda columns: pl.DataFrame(columns).cast(
        {"name": pl.Categorical, "kind": pl.Enum(["phase"])}
    ),
    "duckdb": lambda columns: duckdb.connect().from_arrow(pa.table(columns)),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_gives_events_and_tables(library, step_times):
    (finding,) = lagline.diagnose(LIBRARIES[library](step_times), job="mine")
    assert (finding.job, finding.ranks, finding.hosts, finding.names) == ("mine", [2], ["node2"], ["forward"])

    query = "SELECT name, rank FROM zscore(t, value => 'duration_ms', group_by => ['name']) WHERE flagged"
    table = LIBRARIES[library](step_times)
    assert lagline.sql(query, tables={"t": table}).to_pylist() == [{"name": "forward", "rank": 2}]


def test_each_library_takes_the_same_result(traces):
    events = lagline.sql("SELECT * FROM events WHERE kind IN ('step', 'member') ORDER BY start_ns", traces)
    starts = [row["start_ns"] for row in events.to_pylist() if row["start_ns"] is not None]
    assert len(starts) >= 32 and min(starts) > 2**53
    assert pa.schema(events) == events.to_pyarrow().schema
    assert events.to_pyarrow()["start_ns"].drop_null().to_pylist() == starts
    assert events.to_pandas()["start_ns"].dropna().tolist() == starts
    assert events.to_polars()["start_ns"].drop_nulls().to_list() == starts
    assert [start for (start,) in duckdb.sql("SELECT start_ns FROM events WHERE start_ns > 0").fetchall()] == starts


def test_nothing_is_copied_on_the_way_in_or_out():
    def address(column):
        return column.chunk(0).buffers()[1].address

    given = pa.table({"n": range(1000)})
    result = lagline.sql("SELECT n FROM t", tables={"t": given}, threads=1)
    assert address(result.to_pyarrow()["n"]) == address(given["n"])
    assert address(result.to_polars().to_arrow()["n"]) == address(given["n"])
    assert address(result.to_pandas()["n"].array.__arrow_array__()) == address(given["n"])


def test_a_table_of_events_is_read_as_often_as_a_query_needs(step_times):
    query = "SELECT ranks, (SELECT count(*) FROM events) AS count FROM findings"
    assert lagline.sql(query, pl.DataFrame(step_times)).to_pylist() == [{"ranks": [2], "count": 40}]


def test_a_file_is_a_table(tmp_path, traces):
    (tmp_path / "racks.csv").write_text("rank,rack\n2,east\n3,west\n")
    query = "SELECT rack FROM findings JOIN racks ON ranks[1] = rank"
    assert lagline.sql(query, traces, tables={"racks": tmp_path / "racks.csv"}).to_pylist() == [{"rack": "east"}]


def test_rows_need_no_other_package(output_of):
    query = """SELECT 1 AS i, 1.5 AS f, true AS b, 'x' AS s, NULL AS n, [[1], NULL] AS l, map(['k'], ['v']) AS m,
        DATE '2026-01-02' AS d, 18446744073709551615 AS u"""
    (row,) = eval(output_of(f"import lagline; print(lagline.sql({query!r}).to_pylist())", "-S"))
    assert list(row.values()) == [1, 1.5, True, "x", None, [[1], None], {"k": "v"}, "2026-01-02", 2**64 - 1]


def test_a_result_shows_its_first_rows_as_harmless_text():
    table = lagline.sql("SELECT * FROM t", tables={"t": pa.table({"n": range(1000), "name": ["<b>\x1b"] * 1000})})
    lines = repr(table).splitlines()
    assert lines[:2] + lines[-1:] == ["n   name", r"0   '<b>\x1b'", "(the first 20 of 1,000 rows)"]
    assert "&lt;b&gt;" in table._repr_html_() and "<b>" not in table._repr_html_()


def test_columns_of_one_name_are_not_confused():
    both = lagline.sql("SELECT * FROM (SELECT 1 AS n) a CROSS JOIN (SELECT 2 AS n) b")
    assert repr(both) == "n  n\n1  2\n(1 row)"
    with pytest.raises(lagline.LaglineError, match="several columns are called `n`"):
        both.to_pylist()


def test_an_empty_result_has_its_columns():
    empty = lagline.sql("SELECT 1 AS one WHERE false")
    assert (len(empty), empty.column_names, empty.to_pyarrow().column_names) == (0, ["one"], ["one"])


def test_a_wrong_query_says_why(traces):
    with pytest.raises(lagline.ConfigError, match="did you mean `rank`"):
        lagline.sql("SELECT rnak FROM events", traces)
    with pytest.raises(lagline.LaglineError, match="(?i)divide by zero"):
        lagline.sql("SELECT 1 / n FROM t", tables={"t": pa.table({"n": [0]})})
