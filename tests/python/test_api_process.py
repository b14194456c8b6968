"""How the package behaves in its process: imports, the GIL, Ctrl-C, and the command. The manual's examples too."""

import re
import signal
import subprocess
import sys
import textwrap

import pytest
from recording import PATIENCE_SECONDS, ROOT, python

import lagline

ENDLESS_QUERY = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)"


def test_the_timers_load_no_engine_and_nothing_heavy(output_of):
    loaded = output_of("import sys, lagline\nwith lagline.step(): print(*sys.modules)").split()
    assert not {"lagline._engine", "lagline._native", "lagline._calls", "pyarrow", "numpy", "torch"} & set(loaded)


def test_every_public_name_is_there():
    assert dir(lagline) == sorted(lagline.__all__)
    assert [getattr(lagline, name).__name__ for name in lagline.__all__] == lagline.__all__
    assert f'version = "{lagline.__version__}"' in (ROOT / "Cargo.toml").read_text()
    assert not hasattr(lagline, "diagnoze")


def test_the_copy_without_an_engine_says_so():
    code = "import lagline\ntry: lagline.diagnose('.')\nexcept ImportError as error: print(error)"
    assert "has only the timers" in python("-c", code).stdout


def test_the_stubs_match_the_engine(with_package, tmp_path):
    command = [sys.executable, "-m", "mypy.stubtest", "lagline._engine"]
    ended = subprocess.run(command, env=with_package, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells how much memory is free")
def test_a_result_that_outgrows_memory_is_an_error(output_of):
    code = """
        import resource, lagline
        resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000, 1_500_000_000))
        try:
            lagline.sql("SELECT repeat(CAST(value AS TEXT), 200) FROM range(3000000)", threads=2)
        except lagline.LaglineError as error:
            print(error)
    """
    assert "half of the free memory" in output_of(code)


def test_python_runs_while_the_engine_works(output_of):
    """The engine's input is more than a pipe holds, and ends only when a Python thread closes it."""
    code = f"""
        import lagline, os, sys, threading
        reader, writer = os.pipe()
        os.dup2(reader, 0)
        def write():
            with open(writer, "w") as pipe:
                pipe.write("rank,step,duration_ms\\n" + "".join(f"0,{{step}},1\\n" for step in range(20000)))
        # With so long an interval, a thread gets the GIL only if its holder lets go.
        sys.setswitchinterval({2 * PATIENCE_SECONDS})
        threading.Thread(target=write, daemon=True).start()
        print(len(lagline.sql("SELECT step FROM events", "-")))
    """
    assert output_of(code) == "20000\n"


@pytest.mark.parametrize(
    "call",
    [
        f"lagline.sql({ENDLESS_QUERY!r})",
        "lagline.diagnose('-')",
        "pipeline.operator('slow', pipeline.source('rows', lagline.sql('SELECT 1')), Slow); pipeline.run()",
    ],
)
def test_ctrl_c_interrupts_and_the_engine_goes_on_working(call, with_package):
    """No call ends by itself, and the process ends only once the interrupted work has stopped."""
    code = f"""
        import lagline, os, pyarrow, signal, threading, time
        class Slow(lagline.Operator):
            def push(self, batch):
                while True: pass
        def is_at_rest():
            before = time.process_time()
            time.sleep(0.2)
            return time.process_time() - before < 0.02
        pipeline = lagline.Pipeline()
        lagline.sql('SELECT 1')
        try:
            threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
            {call}
        except KeyboardInterrupt:
            print("interrupted")
        print(len(lagline.sql('SELECT 1')))
        while not is_at_rest(): pass
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, env=with_package, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert (process.wait(PATIENCE_SECONDS), process.stdout.read()) == (0, b"interrupted\n1\n")
        finally:
            process.kill()


def test_python_can_end_while_an_operator_runs(output_of):
    code = """
        import lagline, threading, time
        has_begun = threading.Event()
        @lagline.register
        class Endless(lagline.Operator):
            def push(self, batch):
                has_begun.set()
                try:
                    while True: time.sleep(0.001)
                finally:
                    print("left")
        threading.Thread(target=lagline.sql, args=["SELECT * FROM endless((SELECT 1))"], daemon=True).start()
        has_begun.wait()
    """
    assert output_of(code) == "left\n"


def test_the_module_is_the_command(with_package, traces, printed_by_command):
    def run(*arguments):
        command = [sys.executable, "-m", "lagline", *arguments]
        return subprocess.run(command, env=with_package, capture_output=True, text=True)

    ended = run("diagnose", "--fail-on-finding", traces)
    assert (ended.returncode, ended.stdout) == (1, printed_by_command("diagnose", traces))
    ended = run("diagnose")
    assert ended.returncode == 2 and "Usage: lagline diagnose" in ended.stderr


def test_ctrl_c_ends_the_command(with_package):
    command = [sys.executable, "-m", "lagline", "sql", "--format", "csv", f"SELECT 1 AS begun; {ENDLESS_QUERY}"]
    with subprocess.Popen(command, env=with_package, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"begun\n"
        process.send_signal(signal.SIGINT)
        try:
            assert b"Traceback" not in process.communicate(timeout=PATIENCE_SECONDS)[1]
        finally:
            process.kill()
    assert process.returncode in (-signal.SIGINT, 130)


def test_the_manual_runs(output_of, tmp_path):
    for folder in ["examples", "bench"]:
        (tmp_path / folder).symlink_to(ROOT / folder)
    manual = (ROOT / "docs/python.md").read_text()
    printed = output_of("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), folder=tmp_path)
    shown = re.findall(r"```text\n(.*?)```", manual, re.DOTALL)
    assert shown and [text for text in shown if text not in printed] == []


def test_the_example_runs(output_of):
    printed = output_of("import runpy; runpy.run_path('examples/python/longest.py', run_name='__main__')")
    assert re.search(r"^2 +enumerate\(DataLoader\)", printed, re.MULTILINE)
