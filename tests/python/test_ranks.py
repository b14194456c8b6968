"""Real jobs of several ranks on gloo."""

import subprocess
import sys

import pytest
from recording import JOBS, Scenes, collector, diagnose, environment, record, wait_until

REDUCE = "gloo:all_reduce"


@pytest.fixture(scope="module")
def scenes():
    return Scenes("ranks.py")


def waits(process):
    return [(wait.name, wait.comm, wait.seq) for wait in process.of_kind("collective")]


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("ddp", ["forward", "backward", "forward", "backward", REDUCE]),
        ("buffers", ["forward", "gloo:broadcast", "backward", REDUCE]),
        ("fsdp1", ["forward", "gloo:all_gather", "backward", "gloo:reduce_scatter"]),
        (
            "fsdp2",
            ["forward", *["gloo:all_gather"] * 2, "backward", *["gloo:all_gather"] * 2, *["gloo:reduce_scatter"] * 2],
        ),
    ],
)
def test_ranks_agree_on_steps_waits_and_the_job(scenes, name, step):
    first, second = scenes.processes[name]
    assert first.steps() == second.steps() == dict.fromkeys(range(3), [*step, "optimizer"])
    assert waits(first) == waits(second)
    assert first.began_ns is not None
    assert [first.identities, second.identities] == [{(rank, 2, first.began_ns)} for rank in range(2)]


def test_the_wait_for_gradients_is_no_part_of_the_backward_pass(scenes):
    process = scenes.processes["ddp"][0]
    backward = [phase for phase in process.of_kind("phase") if phase.name == "backward"][-1]
    assert backward.start_ns + backward.duration_ns <= process.of_kind("collective")[-1].start_ns


def test_numbers_still_match_after_a_rank_runs_out_of_data(scenes):
    first, second = scenes.processes["uneven"]
    assert (len(first.steps()), len(second.steps())) == (2, 3)
    assert waits(first)[-1] == waits(second)[-1]


def test_calls_are_counted_in_each_group(scenes):
    first, second, third = scenes.processes["calls"]
    world = [(REDUCE, 1), ("gloo:broadcast", 3), ("gloo:all_gather", 4), ("gloo:all_to_all", 5), ("gloo:barrier", 6)]
    assert waits(second) == [(name, "0", seq) for name, seq in world]
    assert waits(first) == waits(third) == [*waits(second)[:-1], (REDUCE, "1", 1), waits(second)[-1]]
    transfers = [(row.name, row.peer, row.bytes) for rank in (first, third) for row in rank.of_kind("p2p")]
    assert transfers == [("gloo:send", 2, 24), ("gloo:recv", 0, 24)]


def test_other_backends_are_left_to_their_plugin(scenes):
    process = scenes.only("other_backend")
    assert process.steps() == {0: ["forward", "backward", "gradient sync", "optimizer"]}
    assert (process.rank, process.world_size, waits(process)) == (1, 4, [])


def test_a_distributed_checkpoint_is_a_routine(scenes):
    assert [phase.name for phase in scenes.only("saving").of_kind("phase")][:2] == ["checkpoint", "forward"]


def test_each_round_on_one_store_agrees_on_a_beginning_of_its_own(scenes):
    def beginnings(number):
        return [each.began_ns for each in scenes.processes["restarts"] if f"round {number}" in each.names.values()]

    whole = [beginnings(number) for number in (0, 1, 3, 5)]
    assert whole == [[times[0]] * size for times, size in zip(whole, (2, 4, 4, 3), strict=True)]
    assert len({times[0] for times in whole} - {None, *beginnings(2)}) == 4
    assert beginnings(4) == [None, None]


def test_a_wait_on_a_future_is_timed_once(scenes):
    assert waits(scenes.processes["futures"][0]) == [(REDUCE, "0", seq) for seq in (1, 2, 4, 5)]


def test_functional_collectives_are_timed_and_counted(scenes):
    first, second = scenes.processes["functional_collectives"]
    names = [REDUCE, "gloo:reduce_scatter", REDUCE, REDUCE, "gloo:barrier"]
    assert waits(first) == waits(second) == [(name, "0", seq) for seq, name in enumerate(names, 1)]
    assert [row.bytes for row in first.of_kind("collective")] == [24, 12, 48, 24, None]


def test_an_update_by_hand_ends_a_step(scenes):
    first, second = scenes.processes["by_hand"]
    assert first.steps() == second.steps() == dict.fromkeys(range(3), ["forward", "backward", REDUCE])


def test_results_are_unchanged(scenes):
    bare = scenes.bare("ddp", "buffers", "fsdp1", "fsdp2", "calls", "subclass", "functional_collectives")
    assert len(bare) == 7 and bare == {name: scenes.results[name] for name in bare}


def test_a_hang_names_the_rank_that_never_arrived(tmp_path):
    def stands_still():
        states = sorted((each.rank, row.kind, row.seq) for each in processes for row in each.standing if row.seq)
        waiting = [("collective", 3), ("member", 3)]
        return states == [(rank, *row) for rank, rows in enumerate([waiting, [("member", 2)], waiting]) for row in rows]

    (flag := tmp_path / "hang").touch()
    with collector() as (path, processes):
        variables = environment(LAGLINE_SOCKET=path, HANG=flag)
        with subprocess.Popen([sys.executable, JOBS / "ranks.py", "hang"], env=variables):
            try:
                wait_until(stands_still)
                assert processes[0].standing[0].name == "default_pg [0-2]"
                findings = diagnose(processes, tmp_path)
            finally:
                flag.unlink()
    assert [(finding["cause"], finding["ranks"]) for finding in findings] == [("hang", [1])]


def test_a_late_call_instruments_the_rank_and_not_its_spawned_worker():
    _, (process,) = record(JOBS / "late.py", LAGLINE_INSTRUMENT=0)
    assert process.identities == {(0, 1, process.began_ns)}
    assert list(process.steps()) == [0, 1]
    assert "decode" not in process.names.values()


def test_a_launcher_is_no_rank_and_early_events_wait_for_the_job():
    launcher = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2 --no-python"
    code = """if True:
        import time, torch, lagline
        with lagline.phase("setup"): pass
        time.sleep(0.1)
        torch.distributed.init_process_group("gloo")
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
    """
    _, processes = record(*launcher.split(), sys.executable, "-c", code)
    began_ns = processes[0].began_ns
    assert began_ns and sorted(list(each.identities) for each in processes) == [
        [(rank, 2, began_ns)] for rank in (0, 1)
    ]
    assert [each.events[0].name for each in processes] == ["setup"] * 2
