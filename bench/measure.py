"""What the benchmarks share: timing a process, making large traces, and printing a table."""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
TOOLS = REPOSITORY.parent / "shared" / "bench"

Command = Sequence[str | Path | int]


@dataclass(frozen=True)
class Run:
    """What a process printed, and what it cost."""

    output: str
    seconds: float
    megabytes: float

    def json(self) -> Any:
        return json.loads(self.output)


def run(command: Command) -> Run:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status != 0:
            errors.seek(0)
            sys.exit(f"{errors.read()}failed: {' '.join(words)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(output, seconds, usage.ru_maxrss * unit / 1e6)


def in_turns(commands: Sequence[Command], repeats: int) -> list[Run]:
    """The best time and the largest memory of each. They take turns, so that a busy moment of the machine hits all."""
    rounds = [[run(command) for command in commands] for _ in range(repeats)]
    return [
        Run(runs[-1].output, min(each.seconds for each in runs), max(each.megabytes for each in runs))
        for runs in zip(*rounds, strict=True)
    ]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="lagline-bench-") as folder:
        yield Path(folder)


def make_traces(folder: Path, files: int, gigabytes: float, gzipped: bool = False) -> int:
    """Writes a trace for each of so many ranks, and returns how many device events they hold."""
    made = run([sys.executable, TOOLS / "tile.py", folder, files, int(gigabytes * 1e9) // files])
    if gzipped:
        for path in sorted(folder.iterdir()):
            with path.open("rb") as plain, gzip.open(f"{path}.gz", "wb", compresslevel=6) as packed:
                shutil.copyfileobj(plain, packed)
            path.unlink()
    return int(made.output)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def options(about: str | None, cases: Sequence[str] = (), needs_tools: bool = True) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--lagline", type=Path, default=REPOSITORY / "target" / "release" / "lagline")
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the size of each input")
    parser.add_argument("--repeats", type=int, default=3)
    if cases:
        parser.add_argument("--case", action="append", choices=cases, help="a case to run; by default all")
    parsed = parser.parse_args()
    if parsed.repeats < 1 or parsed.size <= 0:
        parser.error("--repeats and --size have to be positive")
    for needed in (parsed.lagline, TOOLS) if needs_tools else (parsed.lagline,):
        if not needed.exists():
            parser.error(f"{needed} is missing")
    return parsed
