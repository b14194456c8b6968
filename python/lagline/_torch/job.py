"""Which rank this process is, and of which job."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import threading
import time
from typing import Any

from .. import _probe, _wrapping

# A thread that comes back from C++ while Python shuts down would abort the process.
_LAST_WAIT_SECONDS = 1.0

has_group = False


def follow(c10d: Any) -> None:
    """Joins the job of the default process group: now, and whenever there is a new one."""

    def join(_: object = None) -> None:
        if c10d.is_initialized():
            _join(c10d._get_default_store(), c10d.get_rank(), c10d.get_world_size())

    _wrapping.wrap(c10d, "_update_default_pg", lambda *_, **__: join)
    join()


def _join(store: Any, rank: int, world_size: int) -> None:
    global has_group
    has_group = True
    _probe.start(is_rank=True)
    _probe.awaits_group = False
    _probe.library.lagline_hold()

    def agree() -> None:
        began_ns = _probe.UNKNOWN
        # Without the store, the collector names the job by what the launcher says.
        with contextlib.suppress(Exception):
            began_ns = beginning(store, rank)
        _probe.library.lagline_job(rank, world_size, began_ns)

    _wrapping.keep_eager(agree)
    thread = threading.Thread(target=agree, name="lagline-job", daemon=True)
    thread.start()
    atexit.register(thread.join, _LAST_WAIT_SECONDS)


def beginning(store: Any, rank: int) -> int:
    """The time of the first rank to ask. A store can outlive a restart, so each rank takes each answer once."""
    for attempt in itertools.count():
        key = f"lagline/began/{attempt}"
        if store.add(f"{key}/{rank}", 1) == 1:
            break
    return int(store.compare_set(key, "", str(time.time_ns())))
