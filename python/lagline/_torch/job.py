"""Which rank this process is, and of which job."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from .. import _probe, _wrapping
from . import rounds

# Rank 0 may come as late as NCCL allows. But once a step has ended it is there, and its silence means it has no timers.
_PATIENCE_SECONDS = 600.0
_PATIENCE_AFTER_STEP_SECONDS = 10.0
_LAST_WAIT_SECONDS = 1.0
_FIRST_PAUSE_SECONDS, _PAUSE_SECONDS = 0.002, 0.05
# What all the ranks together may ask of the store while they wait.
_POLLS_A_SECOND = 1000

has_group = False
_agreement: _Agreement | None = None
_began_ns = _probe.UNKNOWN


def follow(c10d: Any) -> None:
    """Joins the job of the default process group: now, and whenever there is a new one."""

    def join(_: object = None) -> None:
        if c10d.is_initialized():
            _join(c10d._get_default_store(), c10d.get_rank(), c10d.get_world_size())
        elif _agreement is not None:
            _agreement.hurry(_LAST_WAIT_SECONDS)

    _wrapping.wrap(c10d, "_update_default_pg", lambda *_, **__: join)
    os.register_at_fork(after_in_child=_leave_parent)
    join()


def _join(store: Any, rank: int, world_size: int) -> None:
    global has_group, _agreement
    has_group = True
    _probe.start(is_rank=True)
    _probe.awaits_group = False
    if _agreement is None:
        _probe.at_exit(_finish)
    earlier, _agreement = _agreement, _Agreement(rank, world_size)
    _probe.library.lagline_hold()
    _agreement.start(store, earlier)


def _finish() -> None:
    if _agreement is not None:
        _agreement.finish()


def _leave_parent() -> None:
    global _agreement
    _agreement = None


class _Agreement:
    """Finds out in the background when the job began, and tells the probe."""

    def __init__(self, rank: int, world_size: int) -> None:
        self._rank, self._world_size = rank, world_size
        self._deadline = time.monotonic() + _PATIENCE_SECONDS
        self._steps = _probe.ended_steps
        self._is_hurried = threading.Event()

    def start(self, store: Any, earlier: _Agreement | None) -> None:
        self._thread = threading.Thread(target=self._run, args=(store, earlier), name="lagline-job", daemon=True)
        self._thread.start()

    def hurry(self, seconds: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + seconds)
        self._is_hurried.set()

    def finish(self) -> None:
        """A thread that comes back from C++ while Python shuts down would abort the process."""
        self.hurry(_LAST_WAIT_SECONDS)
        self._thread.join(2 * _LAST_WAIT_SECONDS)

    def _run(self, store: Any, earlier: _Agreement | None) -> None:
        if earlier is not None:
            earlier.finish()
        began_ns = None
        if self._rank == 0:
            self._tell(began_ns := time.time_ns())
            with contextlib.suppress(Exception):
                rounds.answer(store, began_ns, self._world_size, self._turns(_PAUSE_SECONDS))
        else:
            # Without an answer, the collector names the job by what the launcher says.
            with contextlib.suppress(Exception):
                began_ns = rounds.ask(store, _began_ns, self._turns(self._world_size / _POLLS_A_SECOND))
            self._tell(began_ns or _probe.UNKNOWN)

    def _tell(self, began_ns: int) -> None:
        global _began_ns
        _began_ns = began_ns
        if self is _agreement:
            _probe.library.lagline_job(self._rank, self._world_size, began_ns)

    def _turns(self, longest_pause: float) -> Iterator[None]:
        pause = _FIRST_PAUSE_SECONDS
        yield
        while self is _agreement and time.monotonic() < self._deadline:
            if self._rank != 0 and _probe.ended_steps > self._steps:
                self._deadline = min(self._deadline, time.monotonic() + _PATIENCE_AFTER_STEP_SECONDS)
            if self._is_hurried.wait(pause):
                time.sleep(_FIRST_PAUSE_SECONDS)
            pause = min(2 * pause, max(longest_pause, _PAUSE_SECONDS))
            yield


_wrapping.keep_eager(_Agreement._run)
