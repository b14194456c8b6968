"""The automatic timers find the steps and phases of real PyTorch loops."""

from itertools import pairwise

import pytest
from recording import Scenes

LOAD, PASSES = "data loading", ["forward", "backward"]
STEP = [*PASSES, "optimizer"]


@pytest.fixture(scope="module")
def scenes():
    return Scenes("loops.py")


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("plain", [[LOAD, LOAD, *STEP], [LOAD, *STEP], [LOAD, *STEP]]),
        ("accumulation", [[LOAD, *[LOAD, *PASSES] * 3, "optimizer"], [*[LOAD, *PASSES] * 3, "optimizer"]]),
        ("accumulation_with_writing_forward", [[*PASSES * 3, "optimizer"]]),
        ("by_hand_beside_an_optimizer", [PASSES * 2] * 2),
        # With no optimizer and no process group, nothing shows before the first backward pass that a process trains.
        ("accumulation_by_hand", [["backward"], [LOAD, *PASSES], *[[LOAD, *PASSES] * 2] * 2]),
        ("hidden_update", [["backward"], PASSES, PASSES]),
        ("no_module", [["backward"], ["backward", "forward"]]),
        ("two_optimizers", [[*STEP, "optimizer"]] * 3),
        ("adversaries", [STEP * 2] * 3),
        ("idle_optimizer", [[LOAD, LOAD, *STEP], [LOAD, *STEP], [LOAD, *STEP]]),
        ("idle_optimizer_without_loader", [[*STEP, *PASSES], ["optimizer"], STEP, STEP]),
        ("skipped_step", [STEP] * 3),
        ("closure", [["optimizer", *PASSES]] * 2),
        ("recomputation", [STEP] * 2),
        ("workers", [[LOAD, LOAD, *STEP], [LOAD, *STEP]]),
        ("threads", [STEP] * 2),
    ],
)
def test_steps_are_counted_rightly_and_leave_no_gaps(scenes, name, steps):
    process = scenes.only(name)
    assert process.steps() == dict(enumerate(steps))
    assert process.sources == {"timers": "", "PyTorch": ""}
    assert all(a.start_ns + a.duration_ns == b.start_ns for a, b in pairwise(process.of_kind("step")))


def test_the_scaler_did_skip(scenes):
    assert scenes.results["skipped_step"] == 4


def test_microbatches_are_numbered_in_each_step(scenes):
    phases = [phase for phase in scenes.only("accumulation").of_kind("phase") if phase.step == 1]
    assert [phase.microbatch for phase in phases] == [0, 0, 0, 1, 1, 1, 2, 2, 2, None]


def test_routines_are_told_from_a_teacher_and_from_pickling(scenes):
    steps = scenes.only("routines").steps()
    assert [steps[3], steps[4], steps[5]] == [
        ["forward", *more, *STEP] for more in ([], ["evaluation"], ["checkpoint"])
    ]


def test_an_evaluation_holds_its_own_loading(scenes):
    steps = scenes.only("evaluation").steps()
    assert steps[2] == steps[5] == ["evaluation"] * 9 + STEP
    assert steps[3] == steps[6] == [LOAD, *STEP]


def test_a_full_collection_is_a_host_event(scenes):
    assert ("garbage collection", 1) in [(event.name, event.step) for event in scenes.only("garbage").of_kind("host")]


def test_marked_steps_take_over(scenes):
    assert scenes.only("marked_steps").steps() == {0: STEP, 50: STEP * 2, 51: STEP * 2}


def test_the_job_gets_its_own_errors_and_is_timed_after_them(scenes):
    assert scenes.results["job_errors"] == ["RuntimeError", "ZeroDivisionError"]
    assert scenes.only("job_errors").steps()[2] == STEP
    assert scenes.results["alarm"] == "caught"
    assert scenes.only("alarm").steps() == {0: STEP}


def test_an_error_in_the_timers_goes_to_the_collector(scenes):
    assert "TypeError" in scenes.only("own_error").sources["PyTorch"]


def test_results_are_unchanged(scenes):
    bare = scenes.bare("plain", "own_error", "other_tracers")
    assert len(bare) == 3 and bare == {name: scenes.results[name] for name in bare}
