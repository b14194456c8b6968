"""Live runs that share a name stay apart, and the nodes of one run join."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pytest
from launching import as_json, record
from pyarrow import flight

STEPS = """
import sys, time, lagline
for step in range(12):
    with lagline.step():
        time.sleep(float(sys.argv[1]))
"""


def run_nodes(destination, nodes, **variables):
    """Runs a process for each of `nodes`, which gives its rank and the seconds of a step, all at once."""
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                record(
                    *destination,
                    *["--", sys.executable, "-c", STEPS, str(seconds)],
                    env=os.environ | variables | ({} if rank is None else {"RANK": str(rank), "WORLD_SIZE": "2"}),
                )
            )
            for rank, seconds in nodes
        ]
        for process in processes:
            assert process.wait() == 0, process.text


def outline(*stores):
    return [(job["job"], job["job_run"], job["ranks"], job["steps"]) for job in as_json("diagnose", *stores)["jobs"]]


@contextmanager
def serving(store):
    command = [os.environ["LAGLINE"], "serve", "--store", store, "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            server.address = server.stderr.readline().split()[-1]
            yield server
        finally:
            server.terminate()


@pytest.mark.parametrize("is_slurm", [False, True])
def test_a_second_run_of_a_name_is_kept_apart(tmp_path, is_slurm):
    naming, variables = ([], {"SLURM_JOB_ID": "77"}) if is_slurm else (["--job", "train"], {})
    for seconds in [0.02, 0.2]:
        run_nodes(["--store", tmp_path, *naming], [(None, seconds)], **variables)
    first, second = as_json("diagnose", tmp_path)["jobs"]
    assert (first["job"], first["job_run"], second["job_run"]) == (second["job"], 1, 2)
    assert (first["steps"], second["steps"]) == (12, 12) and second["step_ms"] >= 200
    counted = f"SELECT count(*) AS n FROM events WHERE job = '{first['job']}' AND kind = 'step'"
    assert as_json("sql", counted, tmp_path) == [{"n": 24}]


def test_recordings_in_two_stores_join_by_their_ranks(tmp_path):
    for store, rank in [("a", 0), ("b", 1), ("c", 0)]:
        run_nodes(["--store", tmp_path / store, "--job", "train"], [(rank, 0.02)])
    assert outline(tmp_path / "b", tmp_path / "a") == [("train", 1, 2, 12)]
    assert outline(tmp_path / "c", tmp_path / "a") == [("train", 1, 1, 12), ("train", 2, 1, 12)]


def test_runs_that_start_together_are_kept_apart(tmp_path):
    run_nodes(["--store", tmp_path, "--job", "sweep"], [(None, 0.02)] * 3)
    assert outline(tmp_path) == [("sweep", run, 1, 12) for run in (1, 2, 3)]


def test_the_nodes_of_each_run_join_in_a_shared_store(tmp_path):
    for _ in range(2):
        run_nodes(["--store", tmp_path, "--job", "train"], [(0, 0.02), (1, 0.02)])
    assert outline(tmp_path) == [("train", 1, 2, 12), ("train", 2, 2, 12)]


def test_the_nodes_of_each_run_join_at_a_server_that_restarts_in_between(tmp_path):
    for _ in range(2):
        with serving(tmp_path) as server:
            run_nodes(["--to", server.address, "--job", "train"], [(0, 0.02), (1, 0.02)])
    assert outline(tmp_path) == [("train", 1, 2, 12), ("train", 2, 2, 12)]


def send(address, steps, slow_from=None):
    def batch(step):
        is_slow = slow_from is not None and step >= slow_from
        compute = [200.0 if rank == 2 and is_slow else 100.0 + (step + rank) % 3 for rank in range(4)]
        whole = max(compute) + 10
        parts = [(rank, "phase", "forward", own) for rank, own in enumerate(compute)]
        parts += [(rank, "collective", "all_reduce", whole - own) for rank, own in enumerate(compute)]
        parts += [(rank, "step", "step", whole) for rank in range(4)]
        names = ["rank", "kind", "name", "duration_ms"]
        return pa.RecordBatch.from_pylist(
            [dict(zip(names, part, strict=True), job="llama", step=step) for part in parts]
        )

    writer, _ = flight.connect(address).do_put(flight.FlightDescriptor.for_path("events"), batch(0).schema)
    with writer:
        for step in steps:
            writer.write(batch(step))


@pytest.mark.parametrize("restarts", [False, True])
def test_steps_that_go_back_are_a_new_run_and_those_that_go_on_are_not(tmp_path, restarts):
    sendings = [(range(60), None), (range(60, 100), None), (range(50, 90), 60)]
    for group in [[sending] for sending in sendings] if restarts else [sendings]:
        with serving(tmp_path) as server:
            for steps, slow_from in group:
                send(server.address, steps, slow_from)
            server.terminate()
            alerts = [json.loads(line) for line in server.stdout]
    assert [(it["change"], it["job"], it["job_run"], it["ranks"]) for it in alerts[:1]] == [("opened", "llama", 2, [2])]
    assert outline(tmp_path) == [("llama", 1, 4, 100), ("llama", 2, 4, 40)]
    assert [(it["job_run"], it["ranks"]) for it in as_json("diagnose", tmp_path)["findings"]] == [(2, [2])]


def test_a_run_carries_on_from_the_store_of_one_server_to_that_of_the_next(tmp_path):
    for store, steps in [("a", range(30)), ("b", range(30, 50)), ("c", range(20, 45))]:
        with serving(tmp_path / store) as server:
            send(server.address, steps)
    assert outline(*(tmp_path / store for store in "cba")) == [("llama", 1, 4, 50), ("llama", 2, 4, 25)]


def test_events_that_are_sent_do_not_hide_an_ingested_job_of_their_name(tmp_path):
    (tmp_path / "steps.csv").write_text("job,step,duration_ms\n" + "".join(f"llama,{step},9\n" for step in range(10)))
    subprocess.run([os.environ["LAGLINE"], "ingest", "steps.csv", "--store", "store"], cwd=tmp_path, check=True)
    with serving(tmp_path / "store") as server:
        send(server.address, range(10, 30))
    assert outline(tmp_path / "store") == [("llama", 1, 1, 10), ("llama", 2, 4, 20)]
