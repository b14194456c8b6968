"""Runs the commands and examples of the README and docs/, and checks their links.

A page's blocks run in order, in a folder of their own. Run with the path of the binary in LAGLINE.
"""

import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[2]
LAGLINE = Path(os.environ["LAGLINE"]).resolve()
MANUAL = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
OTHER_PAGES = ["examples/gloo-job/README.md", "bench/recordings/README.md"]
SOURCES = [file for folder in ["src", "*/src", "*/*/src"] for file in ROOT.glob(f"{folder}/**/*.rs")]
TOKEN = "a-long-random-word"
TIMEOUT_SECONDS = 300

# The page, a text in the command or block, and why it is left out. Everything else has to run.
CANNOT_RUN = [
    ("README.md", "scripts/test", "it runs this test"),
    ("README.md", "lagline record", "test_live.py runs this job"),
    ("docs/benchmarks.md", "bench/accuracy.py", "a benchmark"),
    ("docs/benchmarks.md", "--example load", "a benchmark"),
    ("docs/benchmarks.md", "scripts/bench", "a benchmark"),
    ("docs/development.md", "cargo run", "it writes to the repository"),
    ("docs/formats.md", "diagnose inspector", "what NCCL's Inspector wrote"),
    ("docs/formats.md", "horovodrun", "Horovod"),
    ("docs/formats.md", "rank*.", "what Nsight Systems wrote"),
    ("docs/formats.md", "srun", "Slurm and GPUs"),
    ("docs/hangs.md", "/shared/dumps", "a real hang's dumps, which are not in the repository"),
    ("docs/live.md", "#SBATCH", "Slurm"),
    ("docs/live.md", "--store store/ --follow", "it runs until Ctrl-C"),
    ("docs/live.md", "examples/live/train.py", "test_live.py runs this job"),
    ("docs/live.md", "head:7447", "a cluster"),
    ("docs/plugins.md", "[dependencies]", "a Cargo manifest"),
    ("docs/probe.md", "CudaEvents::new", "a GPU"),
    ("docs/serve.md", "--tls-cert", "a server on all addresses"),
    ("docs/serve.md", "collector:7447", "that server"),
    ("docs/serve.md", "findings.jsonl &", "a server on a fixed port; the page gets one on a free port"),
    ("docs/serve.md", "torchrun", "test_live.py runs such a job"),
    ("docs/store.md", "cargo install", "an install"),
    ("docs/store.md", "duckdb -c", "DuckDB's own command; test_store.py reads a store with its library"),
    ("docs/store.md", "lagline-cluster", "a cluster; cluster/tests starts one"),
    ("docs/store.md", "s3://", "a bucket; tests/lagline/bucket.rs starts one"),
]
# These blocks are data or output, or need a cluster (yaml) or a GPU (c).
NOT_RUN = {"text", "csv", "json", "yaml", "c"}
# Only when these are on the list, so that a new block never builds, installs, or reaches beyond the page's own server.
NEVER_RUN = re.compile(r"\b(cargo|pip|srun|torchrun|serve)\b|://|--(server|to|listen|scheduler)\b")
OWN_SERVER = re.compile(r"(--server |grpc://|http://)(localhost|127\.0\.0\.1):7447")
SUBSTITUTES = {
    "cargo run --release --": "lagline",
    "cargo run -q --": "example-{folder}",
}


class Block(NamedTuple):
    language: str
    text: str


FENCE = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return [Block(*found) for found in FENCE.findall((ROOT / page).read_text())]


def commands(block):
    """Each command of a block, with the output that is shown for it, if any is."""
    prompt = "$ " if block.language == "console" else ""
    found = []
    for line in block.text.splitlines():
        if found and (found[-1][0].endswith("\\") or found[-1][0].count('"') % 2):
            found[-1][0] += "\n" + line
        elif line.startswith(prompt):
            found.append([line.removeprefix(prompt), [] if prompt else None])
        else:
            found[-1][1].append(line)
    return [(command, shown) for command, shown in found if command]


def examples(page):
    """The language, text and shown output of each command or block. A script that uses variables stays whole."""
    for block, following in pairwise([*blocks(page), Block("", "")]):
        if block.language in ("sh", "console") and "$(" not in block.text:
            yield from (("sh", command, shown) for command, shown in commands(block))
        elif block.language == "python" and following.language == "text":
            yield "python", block.text, following.text.splitlines()
        elif block.language not in NOT_RUN:
            yield block.language, block.text, None


def pattern_of(shown):
    """A line `...` stands for any lines."""
    return "".join(r"(?:.*\n)*" if line == "..." else re.escape(line) + r" *\n" for line in shown)


def cannot_run(page, text):
    return any(page == listed and part in text for listed, part, _ in CANNOT_RUN)


def write_inputs(folder):
    """The examples, and what the manual supposes that its reader has."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(ROOT / "bench/recordings", folder / "bench/recordings")
    shutil.copytree(ROOT / "examples/gloo-job/traces", folder / "traces")
    shutil.copytree(ROOT / "bench/recordings/healthy-2-ranks", folder / "before")
    shutil.copytree(ROOT / "bench/recordings/loader-all-ranks", folder / "after")
    megatron = " iteration {0}/ 40 | elapsed time per iteration (ms): {1} |\nworker 0: batch {0} in {1}\n"
    log = "".join(megatron.format(step, 100.0 + step % 3) for step in range(1, 41))
    for name, text in {
        "train.log": log,
        "slurm-1234.out": log,
        "train.py": f"print({log!r})",
        "hostfile": "node0 slots=2\nnode1 slots=2\n",
        "racks.csv": "host,rack\nnode0,a\n",
        "requests.csv": "server,ms\na,20.1\nb,45.0\n",
    }.items():
        (folder / name).write_text(text)


class Reader:
    """Someone who tries one page."""

    def __init__(self, folder, request):
        self.folder, self.request = folder, request
        self.python, self.python_prints = [], []
        path = os.pathsep.join([str(LAGLINE.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.environment = request.getfixturevalue("with_package") | {
            "PATH": path,
            "LAGLINE_TOKEN": TOKEN,
            "NO_COLOR": "1",
        }
        write_inputs(folder)

    def run(self, *command, statuses=(0,)):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=self.folder, env=self.environment, timeout=TIMEOUT_SECONDS, **options)
        assert done.returncode in statuses, f"{command[-1]}\nexited with {done.returncode}:\n{done.stdout}"
        return done.stdout

    def follow(self, language, text, shown):
        for written, substitute in SUBSTITUTES.items():
            text = text.replace(written, substitute.format(folder=self.folder.name))
        assert not NEVER_RUN.search(OWN_SERVER.sub("", text)), f"put this on CANNOT_RUN:\n{text}"
        text = OWN_SERVER.sub(lambda found: found[1] + self.request.getfixturevalue("server"), text)
        if language == "sh":
            self.shell(text, shown)
        elif language == "sql":
            self.run(LAGLINE, "sql", "--", text, "traces")
        elif language == "toml":
            (self.folder / "block.toml").write_text(text)
            self.run(LAGLINE, "run", "block.toml")
        else:
            assert language == "python", f"this block needs a known language:\n{text}"
            self.python.append(text)
            self.python_prints += shown or ["..."]

    def shell(self, command, shown):
        if command.startswith("cd "):
            self.folder /= command.removeprefix("cd ")
            return
        statuses = (0, 1) if "--fail-on-finding" in command else (0,)
        printed = self.run("bash", "-euo", "pipefail", "-c", command, statuses=statuses)
        if shown is not None:
            assert re.fullmatch(pattern_of(shown), printed), f"{command}\nprints something else:\n{printed}"

    def finish(self):
        """The Python blocks are one program, as in a notebook."""
        if self.python:
            printed = self.run(sys.executable, "-c", "\n".join(self.python))
            assert re.fullmatch(pattern_of(self.python_prints), printed), f"the page prints something else:\n{printed}"


@pytest.fixture
def server(tmp_path):
    command = [LAGLINE, "serve", "--store", tmp_path / "served", "--listen=127.0.0.1:0"]
    environment = os.environ | {"LAGLINE_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"127\.0\.0\.1:\d+", process.stderr.readline())[0]
        finally:
            process.kill()


@pytest.mark.parametrize("page", [page for page in MANUAL + OTHER_PAGES if any(examples(page))])
def test_the_examples_run(page, tmp_path, request):
    reader = Reader(tmp_path, request)
    for language, text, shown in examples(page):
        if language != "rust" and not cannot_run(page, text):
            reader.follow(language, text, shown)
    reader.finish()


def test_all_that_cannot_run_is_still_in_the_manual():
    stale = [(page, part) for page, part, _ in CANNOT_RUN if not any(part in text for _, text, _ in examples(page))]
    assert not stale


def doctests():
    for file in SOURCES:
        comments = re.findall(r"^ *//[/!] ?(.*\n)", file.read_text(), re.MULTILINE)
        yield from (text for language, text in FENCE.findall("".join(comments)) if not language)


def test_rust_blocks_are_doctests_or_excerpts_of_tested_code():
    library = (ROOT / "src/lib.rs").read_text()
    programs = [program.read_text() for program in ROOT.glob("examples/*/src/**/*.rs")] + list(doctests())
    for page in MANUAL:
        for block in blocks(page):
            if block.language == "rust" and not cannot_run(page, block.text):
                is_doctest = f'include_str!("../{page}")' in library
                assert is_doctest or any(block.text in program for program in programs), f"{page}:\n{block.text}"


def prose(path):
    return FENCE.sub("", path.read_text())


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(ROOT / page)):
        file, _, anchor = target.partition("#")
        if "://" not in file:
            yield ((ROOT / page).parent / file).resolve() if file else ROOT / page, anchor


def test_the_links_lead_somewhere():
    broken = [
        f"{page}: {file.name}#{anchor}"
        for page in MANUAL + OTHER_PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_each_page():
    linked = {file for file, _ in links("README.md")}
    assert not [page for page in MANUAL[1:] if ROOT / page not in linked]


def test_the_pages_that_the_code_names_exist():
    named = [(file, page) for file in SOURCES for page in re.findall(r"docs/[a-z-]+\.md", file.read_text())]
    assert named and not [(file, page) for file, page in named if page not in MANUAL]
