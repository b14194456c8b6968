"""Starts the example job under `lagline record`, and reads what is printed while it runs."""

import json
import os
import queue
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

LAGLINE = os.environ["LAGLINE"]
TRAIN = Path(__file__).resolve().parents[2] / "examples" / "live" / "train.py"
PATIENCE_SECONDS = 300


class Process:
    """A process whose standard output and error are read as one, line by line."""

    def __init__(self, *command, **options):
        self.lines, self.unread = [], queue.SimpleQueue()
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True, **options
        )
        threading.Thread(target=self.read, daemon=True).start()

    def read(self):
        for line in self.process.stdout:
            self.unread.put(line.rstrip("\n"))
        self.unread.put(None)

    def next_line(self):
        """None once the output has ended."""
        try:
            return self.unread.get(timeout=PATIENCE_SECONDS)
        except queue.Empty:
            raise AssertionError(f"it printed nothing more after:\n{self.text}") from None

    def until(self, pattern):
        """The match in the next line that has one."""
        while (line := self.next_line()) is not None:
            self.lines.append(line)
            if match := re.search(pattern, line):
                return match
        raise AssertionError(f"it ended without printing {pattern!r}:\n{self.text}")

    def wait(self):
        while (line := self.next_line()) is not None:
            self.lines.append(line)
        return self.process.wait(PATIENCE_SECONDS)

    @property
    def text(self):
        return "\n".join(self.lines)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            self.process.wait(PATIENCE_SECONDS)


def record(*arguments, **options):
    return Process(LAGLINE, "record", *arguments, **options)


def launchers(nodes, *job_arguments):
    """A torchrun command for each node. Together they have four ranks."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    shape = [f"--nnodes={nodes}", f"--nproc-per-node={4 // nodes}"]
    return [[*torchrun, *shape, f"--node-rank={node}", TRAIN, *job_arguments] for node in range(nodes)]


def as_json(*arguments):
    printed = subprocess.run([LAGLINE, *arguments, "--format", "json"], check=True, stdout=subprocess.PIPE).stdout
    return json.loads(printed)


def faults(store):
    return [(found["cause"], found["ranks"], found["first_step"]) for found in as_json("diagnose", store)["findings"]]
