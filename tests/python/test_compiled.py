"""torch.compile makes the same graphs with the timers as without."""

import pytest
from recording import Scenes


@pytest.fixture(scope="module")
def scenes():
    return Scenes("compiled.py")


def test_graphs_breaks_and_weights_are_the_same(scenes):
    assert all(result["graphs"] for result in scenes.results.values())
    assert scenes.results == scenes.bare()


def test_compiled_loops_are_still_timed(scenes):
    for name, processes in scenes.processes.items():
        steps = processes[0].steps()
        waits = ["gloo:all_reduce"] if name == "data_parallel" else []
        forward = ["forward", "gloo:all_reduce"] if name == "collective" else ["forward"]
        assert "compilation" in steps[0], name
        assert steps[2] == steps[3] == ["data loading", *forward, "backward", *waits, "optimizer"], name
