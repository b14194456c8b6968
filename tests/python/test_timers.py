"""Steps and phases that a job marks itself, with no PyTorch."""

from itertools import pairwise

import pytest
from recording import python, record_code

LOOP = """
import sys, lagline

@lagline.phase("backward")
def backward(number):
    "Its own words."
    return number

lagline.instrument()
for number in range(3):
    with lagline.step():
        with lagline.phase("forward"), lagline.phase("attention"):
            pass
        assert backward(number) == number
print(backward.__doc__, "torch" in sys.modules)
"""


def only(code, **variables):
    _, (process,) = record_code(code, **variables)
    return process


def test_steps_hold_their_phases_and_leave_no_gaps():
    ended, (process,) = record_code(LOOP, RANK=3, WORLD_SIZE=4)
    assert ended.stdout == "Its own words. False\n"
    assert process.steps() == dict.fromkeys(range(3), ["forward", "attention", "backward"])
    assert all(a.start_ns + a.duration_ns == b.start_ns for a, b in pairwise(process.of_kind("step")))
    assert (process.rank, process.world_size, process.sources) == (3, 4, {"timers": ""})


@pytest.mark.parametrize("lack", ["socket", "collector", "probe"])
def test_the_job_runs_without(lack, tmp_path):
    variables = {} if lack == "socket" else {"LAGLINE_SOCKET": tmp_path / "socket"}
    variables |= {"LAGLINE_PROBE": tmp_path / "gone.so"} if lack == "probe" else {}
    ended = python("-c", LOOP, **variables)
    assert ended.stdout == "Its own words. False\n"
    assert "gone.so" in ended.stderr if lack == "probe" else ended.stderr == ""


def test_own_numbers_never_go_back():
    process = only("""
        import lagline
        for number in [5000, 5001, 5010, 0, 1, 1 << 40]:
            with lagline.step(number), lagline.step():
                pass
    """)
    assert list(process.steps()) == [5000, 5001, 5010, 5011, 5012, 1 << 40]


def test_a_phase_around_steps_is_cut_at_each():
    process = only("""
        import lagline
        with lagline.phase("epoch"):
            for _ in range(2):
                with lagline.step():
                    pass
    """)
    spans = {kind: [(e.step, e.start_ns, e.duration_ns) for e in process.of_kind(kind)] for kind in ("step", "phase")}
    assert len(spans["step"]) == 2 and spans["phase"][1:3] == spans["step"]


def test_errors_pass_through_and_bad_arguments_are_refused():
    ended, (process,) = record_code("""
        import lagline
        for fail in [lambda: 1 / 0, lambda: lagline.phase(print), lambda: lagline.step(1.5)]:
            try:
                with lagline.step(), lagline.phase("naïve\\0\\ud800"):
                    fail()
            except Exception as error:
                print(type(error).__name__)
    """)
    assert ended.stdout.split() == ["ZeroDivisionError", "TypeError", "TypeError"]
    assert process.steps() == dict.fromkeys(range(3), ["naïve ?"])


def test_a_forked_child_records_only_if_it_steps():
    _, processes = record_code("""
        import multiprocessing, lagline

        def helper():
            with lagline.phase("helper"):
                pass

        def rank():
            with lagline.step(), lagline.phase("rank"):
                pass

        with lagline.step(), lagline.phase("parent"):
            for target in [helper, rank]:
                child = multiprocessing.get_context("fork").Process(target=target)
                child.start()
                child.join()
    """)
    assert sorted(process.steps()[0] for process in processes) == [["parent"], ["rank"]]


def test_ranges_that_never_end_are_bounded_and_counted():
    process = only("""
        import lagline
        for _ in range(1030):
            lagline.phase("forgotten").__enter__()
    """)
    assert process.dropped == {"too many ranges were open at once": 6}


def test_groups_are_listed_as_the_diagnosis_reads_them():
    code = "from lagline._torch.groups import listed; print(listed([30, 0, 8, 16, 24]), listed([2, 3, 4]), sep=';')"
    assert python("-c", code).stdout == "0-24/8 30;2-4\n"
