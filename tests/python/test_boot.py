"""The sitecustomize that `lagline record` puts before the job. An empty module stands for torch."""

import os

import pytest
from recording import BOOT, python, record_code

INSTALLED = "def instrument(): print('instrumented')"


@pytest.fixture
def run(tmp_path):
    def run(code, files, **variables):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        ended = python("-c", code, PYTHONPATH=f"{BOOT}{os.pathsep}{tmp_path}", **variables)
        return ended.stdout + ended.stderr

    return run


def test_a_process_without_torch_loads_next_to_nothing():
    code = "import sys; print(*sys.modules)"
    ended, processes = record_code(code)
    added = set(ended.stdout.split()) - set(python("-c", code, PYTHONPATH=None).stdout.split())
    assert added - {
        "importlib",
        "importlib._bootstrap",
        "importlib._bootstrap_external",
        "importlib.machinery",
        "warnings",
    } <= {"sitecustomize", "_lagline_imports"}
    assert processes == []


def test_an_installed_package_wins_and_is_called_once_torch_has_run(run):
    code = (
        "import importlib.util; importlib.util.find_spec('torch'); import torch; print(type(torch.__loader__).__name__)"
    )
    files = {"torch.py": "print('torch')", "lagline.py": INSTALLED}
    assert run(code, files).split() == ["torch", "instrumented", "SourceFileLoader"]
    assert run(code, files, LAGLINE_INSTRUMENT=0).split() == ["torch", "SourceFileLoader"]


def test_a_folder_of_that_name_is_no_package(run):
    assert run("import lagline; print(lagline.step.__name__)", {"lagline/notes.txt": ""}) == "step\n"


def test_a_shadowed_sitecustomize_runs(run):
    files = {"sitecustomize.py": "print('theirs'); answer = 42", "torch.py": "", "lagline.py": INSTALLED}
    assert run("import sitecustomize, torch; print(sitecustomize.answer)", files) == "theirs\ninstrumented\n42\n"


def test_a_broken_package_does_not_stop_the_job(run):
    printed = run("import torch; print('trained')", {"torch.py": "", "lagline.py": "1 / 0"})
    assert printed.startswith("trained\nlagline: PyTorch is not timed: ZeroDivisionError")


def test_a_torch_that_the_timers_do_not_know_is_reported(tmp_path):
    (tmp_path / "torch.py").touch()
    _, (process,) = record_code("import torch", PYTHONPATH=f"{BOOT}{os.pathsep}{tmp_path}")
    assert "AttributeError" in process.sources["PyTorch"]
    assert process.events == []
