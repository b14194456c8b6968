"""A real four-process PyTorch job, unchanged, under `lagline record`."""

import contextlib
import signal
import time

import pytest
from launching import LAGLINE, PATIENCE_SECONDS, Process, as_json, faults, launchers, record

ONSET = 30


@pytest.fixture(params=["one node", "two nodes and a shared store", "two nodes and a server"])
def launch(request, tmp_path):
    """Starts the job. It returns each node's `record`, and the store is `tmp_path / "store"`."""
    with contextlib.ExitStack() as stack:
        destination = ["--store", tmp_path / "store"]
        if "server" in request.param:
            server = stack.enter_context(Process(LAGLINE, "serve", *destination, "--listen", "127.0.0.1:0"))
            destination = ["--to", server.until(r"127\.0\.0\.1:\d+")[0]]

        def start(*job_arguments, options=()):
            commands = launchers(1 if request.param == "one node" else 2, *job_arguments)
            return [
                stack.enter_context(record(*destination, *options, "--host", f"node{node}", "--", *command))
                for node, command in enumerate(commands)
            ]

        yield start


def faults_once_stored(store):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := faults(store)) and time.monotonic() < deadline:
        time.sleep(0.2)
    return found


def test_a_rank_that_slows_is_named_within_three_steps_while_the_job_runs(launch, tmp_path):
    nodes = launch("--fault=compute", "--rank=2", f"--from-step={ONSET}", "--steps=100000")
    for node in nodes:
        assert ONSET <= int(node.until(r"^finding \S+ opened at step (\d+)")[1]) < ONSET + 3, node.text
        assert node.until(r"^Who +(.*)")[1].startswith(f"rank 2 (node{len(nodes) - 1})")
    assert faults_once_stored(tmp_path / "store") == [("compute", [2], ONSET)]
    assert all(node.process.poll() is None for node in nodes)

    for node in nodes:
        node.process.send_signal(signal.SIGTERM)
    for node in nodes:
        node.wait()
        assert node.text.count(" opened at step ") == 1, node.text
    assert faults(tmp_path / "store") == [("compute", [2], ONSET)]


def test_a_healthy_job_gives_no_finding(launch, tmp_path):
    for node in launch("--steps=60"):
        assert node.wait() == 0, node.text
        assert " opened " not in node.text
        assert "lagline: PyTorch on" in node.text
    report = as_json("diagnose", tmp_path / "store")
    assert (report["verdict"], report["findings"]) == ("healthy", [])
    assert [(job["ranks"], job["world_size"], job["steps"]) for job in report["jobs"]] == [(4, 4, 60)]


def test_a_job_that_stops_in_a_collective_names_who_never_arrived(launch, tmp_path):
    nodes = launch("--fault=hang", "--rank=3", "--from-step=12", options=["--hang-after", "8"])
    nodes[0].until(r"^finding \S+ opened")
    assert nodes[0].until(r"^Who +(.*)")[1].startswith("the job hangs: rank 3 (")
    assert [fault[:2] for fault in faults_once_stored(tmp_path / "store")] == [("hang", [3])]


def test_a_slow_loader_opens_a_finding_that_closes_when_it_recovers(tmp_path):
    [command] = launchers(1, "--fault=loader", "--rank=1", "--from-step=20", "--until-step=35", "--steps=70")
    with record("--store", tmp_path, "--", *command) as node:
        name = node.until(r"^finding (\S+) opened")[1]
        assert 35 <= int(node.until(rf"^finding {name} closed at step (\d+)")[1]) < 60
        assert node.wait() == 0
    assert faults(tmp_path) == [("host", [1], 20)]
    assert as_json("sql", "SELECT change FROM alerts ORDER BY at_step", tmp_path) == [
        {"change": "opened"},
        {"change": "closed"},
    ]
