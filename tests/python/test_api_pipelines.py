"""Pipelines, and operators written in Python."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from recording import wait_until

import lagline


@lagline.register
class CountOver(lagline.Operator):
    keyed_by = ["rank"]

    def __init__(self, limit_ms=0):
        self.limit_ms, self.counts = limit_ms, Counter()

    def schema(self, input):
        return pa.schema([input.field("rank"), ("count", pa.int64())])

    def push(self, batch):
        self.counts.update(row["rank"] for row in batch.to_pylist() if row["duration_ms"] > self.limit_ms)

    def finish(self):
        return [{"rank": rank, "count": count} for rank, count in self.counts.items()]


class Calling(lagline.Operator):
    def __init__(self, function):
        self.push = function


def through(table, operator, **options):
    pipeline = lagline.Pipeline()
    return pipeline.collect(pipeline.operator("own", pipeline.source("rows", table), operator, **options))


def test_a_pipeline_runs_to_its_sink_and_can_be_queried(step_times, tmp_path):
    pipeline = lagline.Pipeline()
    events = pipeline.events("times", pa.table(step_times))
    scores = pipeline.operator("scores", events, "zscore", group_by=["name"])
    pipeline.sink("out", [scores], "json", path=tmp_path / "scores.jsonl")
    assert "flagged" in scores.column_names and pa.schema(scores).field("z").type == pa.float64()
    assert len(pipeline.sql("SELECT * FROM scores")) == 0

    pipeline.run()
    written = [json.loads(line) for line in (tmp_path / "scores.jsonl").read_text().splitlines()]
    assert [row["rank"] for row in written if row["flagged"]] == [2]
    assert pipeline.sql("SELECT rank FROM scores WHERE flagged").to_pylist() == [{"rank": 2}]
    assert [row["name"] for row in pipeline.sql("SELECT name FROM nodes").to_pylist()] == ["times", "scores", "out"]
    with pytest.raises(lagline.ConfigError, match="already been run"):
        pipeline.run()


def test_a_wrong_node_is_refused_as_it_is_added(traces):
    pipeline = lagline.Pipeline()
    events = pipeline.source("traces", "files", paths=[traces])
    with pytest.raises(lagline.ConfigError, match="node `scores`.*did you mean `zscore`"):
        pipeline.operator("scores", events, "zscoer")
    with pytest.raises(lagline.ConfigError, match="did you mean `name`"):
        pipeline.operator("scores", events, "zscore", group_by=["nmae"])
    with pytest.raises(lagline.ConfigError, match="CountOver.*'limit'"):
        pipeline.operator("scores", events, CountOver, limit=3)
    with pytest.raises(lagline.ConfigError, match="another pipeline"):
        lagline.Pipeline().operator("scores", events, "zscore")
    with pytest.raises(TypeError, match="expected a node"):
        pipeline.operator("scores", "traces", "zscore")
    assert pipeline.collect(pipeline.operator("found", events, "diagnose")).to_pylist()[0]["ranks"] == [2]


def test_a_live_pipeline_is_queried_and_stopped_from_another_thread(step_times, tmp_path):
    pd.DataFrame(step_times).to_csv(tmp_path / "times.csv", index=False)
    pipeline = lagline.Pipeline()
    events = pipeline.source("times", "files", paths=tmp_path / "times.csv", follow=True)
    with ThreadPoolExecutor() as pool:
        collected = pool.submit(pipeline.collect, events)
        try:
            wait_until(lambda: collected.done() or len(pipeline.sql("SELECT rank FROM times")) == 40)
            assert not collected.done()
        finally:
            pipeline.stop()
        assert len(collected.result()) == 40


@pytest.mark.parametrize("threads", [1, 3])
def test_an_operator_gives_the_same_in_sql_and_in_a_pipeline(threads, step_times):
    table, expected = pa.table(step_times), [{"rank": 2, "count": 10}]
    query = "SELECT * FROM count_over(t, limit_ms => 120)"
    assert lagline.sql(query, tables={"t": table}, threads=threads).to_pylist() == expected
    for kind in [CountOver, "count_over"]:
        pipeline = lagline.Pipeline(threads=threads)
        counts = pipeline.operator("counts", pipeline.source("t", table), kind, limit_ms=120)
        assert pipeline.collect(counts).to_pylist() == pipeline.sql(query).to_pylist() == expected


def test_each_key_stays_with_one_instance():
    table = pa.table({"rank": [row % 50 for row in range(20_000)], "duration_ms": [1] * 20_000})
    counts = lagline.sql("SELECT * FROM count_over(t) ORDER BY rank", tables={"t": table}, threads=4)
    assert counts.to_pylist() == [{"rank": rank, "count": 400} for rank in range(50)]


def test_rows_arrive_in_the_order_asked_for():
    class InOrder(Calling):
        ordered_by = "step"

    ordered = through(pa.table({"step": [3, 1, 2]}), InOrder, function=lambda batch: batch)
    assert ordered.to_pyarrow()["step"].to_pylist() == [1, 2, 3]


@pytest.mark.parametrize(
    "emit",
    [
        lambda batch: batch.to_pydict(),
        lambda batch: batch.to_pylist(),
        lambda batch: batch.to_pandas().assign(extra=1),
        lambda batch: pl.DataFrame(batch).select("name", "n"),
        lambda batch: (batch.slice(row, 1) for row in range(len(batch))),
    ],
)
def test_an_operator_emits_rows_in_any_form(emit):
    table = pa.table({"n": pa.array([1, 2], pa.int32()), "name": pa.array(["a", "b"]).dictionary_encode()})
    emitted = through(table, Calling, function=emit).to_pyarrow()
    assert (emitted.schema, emitted.to_pylist()) == (table.schema, table.to_pylist())


def test_wrong_rows_are_refused():
    with pytest.raises(lagline.ConfigError, match="Calling emitted rows without `n`"):
        through(pa.table({"n": [1]}), Calling, function=lambda batch: [{"m": 1}])
    with pytest.raises(TypeError, match="not int"):
        through(pa.table({"n": [1]}), Calling, function=len)


@pytest.mark.parametrize("method", ["__init__", "schema", "push", "finish"])
def test_an_exception_reaches_the_caller_as_itself(method, step_times):
    raised = KeyError("mine")

    def fail(self, *arguments):
        raise raised

    failing = lagline.register(type("Failing", (CountOver,), {method: fail}))
    table = pa.table(step_times)
    query = "SELECT rank, count(*) FROM failing(t) JOIN t USING (rank) GROUP BY rank"
    for call in [lambda: through(table, failing), lambda: lagline.sql(query, tables={"t": table})]:
        with pytest.raises(KeyError) as caught:
            call()
        assert caught.value is raised and caught.traceback[-1].name == "fail"


@pytest.mark.parametrize("name", ["kde", "sum", "simulate", "two words"])
def test_a_name_that_sql_cannot_call_is_refused(name):
    with pytest.raises(lagline.ConfigError, match=name):
        lagline.register(CountOver, name=name)
