"""Diagnoses the output of real torchrun jobs that raise, are killed, hang and are restarted."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
from launching import PATIENCE_SECONDS, as_json

JOB = Path(__file__).with_name("jobs") / "failing.py"


def log_of(folder, fault, ranks, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    log = folder / "train.log"
    with log.open("w") as output:
        command = [*torchrun, f"--nproc-per-node={ranks}", *options, JOB, fault, folder / "store"]
        subprocess.run(command, stdout=output, stderr=output, timeout=PATIENCE_SECONDS, check=False)
    return log


@pytest.mark.parametrize(
    ("fault", "ranks", "cause", "reason", "words"),
    [
        ("raise", 2, "crash", "exception", "KeyError: 'labels'"),
        ("kill", 2, "crash", "signal", "-9"),
        ("hang", 3, "hang", None, "Timed out"),
    ],
)
def test_the_rank_that_failed_is_named(tmp_path, fault, ranks, cause, reason, words):
    log = log_of(tmp_path, fault, ranks)
    report = as_json("diagnose", log)
    findings = [(it["cause"], it["reason"], it["ranks"], it["last_step"]) for it in report["findings"]]
    assert findings == [(cause, reason, [1], 11)], log.read_text()
    assert [job["ending"] for job in report["jobs"]] == [cause]
    assert words in report["findings"][0]["evidence"][0]
    assert len(report["findings"][0]["hosts"]) == 1


def test_a_job_that_its_launcher_restarts_has_not_crashed(tmp_path):
    log = log_of(tmp_path, "restart", 2, "--max-restarts=1")
    report = as_json("diagnose", log)
    assert ([job["ending"] for job in report["jobs"]], report["findings"]) == ([None, "finished"], []), log.read_text()
    assert any("KeyError" in note["text"] for note in report["notes"] if note["kind"] == "survived")
