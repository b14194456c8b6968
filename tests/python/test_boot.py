"""The sitecustomize of `lagline record`, and the wheel's lagline.pth. An empty module stands for torch."""

import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
from recording import BOOT, ROOT, environment, python, record_code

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


@pytest.fixture
def run_installed(tmp_path):
    """Runs the Python of an environment that has what the wheel puts beside the package."""
    venv.create(tmp_path, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path}))
    for source in [ROOT / "python/lagline.pth", *BOOT.glob("_lagline_*.py")]:
        shutil.copy(source, site)
    (site / "torch.py").touch()
    (site / "lagline.py").write_text(INSTALLED)

    def run(code, **variables):
        variables = environment(**{"PYTHONPATH": "elsewhere", "LAGLINE_SOCKET": tmp_path / "socket", **variables})
        ended = subprocess.run([tmp_path / "bin/python", "-c", code], env=variables, capture_output=True, text=True)
        assert (ended.returncode, ended.stderr) == (0, "")
        return ended.stdout.split()

    return run


def test_an_installed_package_instruments_once_whatever_the_path(run_installed):
    assert run_installed("import torch") == run_installed("import torch", PYTHONPATH=BOOT) == ["instrumented"]
    assert run_installed("import torch", LAGLINE_INSTRUMENT=0) == []


def test_an_installed_package_loads_nothing_outside_record(run_installed):
    loaded = "import sys; print(*sorted(name for name in sys.modules if 'lagline' in name))"
    assert run_installed(f"import torch; {loaded}", LAGLINE_SOCKET=None) == []
    assert run_installed(loaded) == ["_lagline_imports", "_lagline_start"]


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
    } <= {"sitecustomize", "_lagline_imports", "_lagline_start"}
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
