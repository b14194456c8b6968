"""Another program reads a store as it is, and finds the rows that lagline finds in the traces.

Run with the path of the binary in LAGLINE.
"""

import json
import os
import subprocess
from pathlib import Path

import duckdb
import pytest

TRACES = Path(__file__).resolve().parents[3] / "shared" / "data" / "traces"

# Times are summed by their last digits: those are the ones at risk, and the sum cannot overflow.
QUERY = """
SELECT job, rank, kind, name, step, comm, clock, count(*) AS n, count(attrs) AS with_attrs,
       sum(duration_ns) AS duration, min(start_ns) AS first_start, sum(start_ns % 1000000007) AS starts,
       sum(launch_ns % 1000000007) AS launches, sum(bytes) AS payload, sum(seq) AS seqs
FROM events GROUP BY job, rank, kind, name, step, comm, clock
"""


def lagline(*arguments):
    return subprocess.run([os.environ["LAGLINE"], *arguments], check=True, stdout=subprocess.PIPE).stdout


def lagline_rows(path):
    rows = json.loads(lagline("sql", QUERY, path, "--format", "json"))
    return {tuple(row.values()) for row in rows}


@pytest.mark.skipif(not TRACES.is_dir(), reason="needs the real inputs in ../shared")
@pytest.mark.parametrize("traces", sorted(TRACES.glob("*/")), ids=lambda path: path.name)
def test_duckdb_agrees_with_lagline(traces, tmp_path):
    lagline("ingest", traces, "--store", tmp_path)
    expected = lagline_rows(traces)
    assert expected
    assert lagline_rows(tmp_path) == expected

    connection = duckdb.connect()
    connection.read_parquet(str(tmp_path / "events" / "*.parquet")).create_view("events")
    assert set(connection.sql(QUERY).fetchall()) == expected


@pytest.mark.parametrize("table", ["activity", "alerts", "events", "summaries"])
def test_duckdb_reads_a_recorded_store(table):
    store = Path(__file__).resolve().parents[2] / "sources" / "tests" / "fixtures" / "recorded-v1"
    expected = json.loads(lagline("sql", f"SELECT job, count(*) FROM {table} GROUP BY job", store, "--format", "json"))
    rows = duckdb.read_parquet(str(store / table / "*.parquet")).fetchall()
    assert [(rows[0][0], len(rows))] == [tuple(row.values()) for row in expected]
