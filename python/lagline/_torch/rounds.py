"""How the ranks agree on when their round began, through a store that may hold whatever earlier rounds left.

Nothing in the store shows that its writer still lives. So each rank draws a ticket, and takes only an answer that
rank 0 has given since. All poll, because a call that waits in the store would hold up the job's own calls.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

_TICKETS, _ANSWER, _TAKEN = "lagline/tickets", "lagline/answer", "lagline/taken"


def answer(store: Any, began_ns: int, world_size: int, turns: Iterable[object]) -> None:
    """Rank 0's part, until all the others have the time or the turns run out."""
    answered = 0
    for _ in turns:
        if int(_read(store, f"{_TAKEN}/{began_ns}") or 0) >= world_size - 1:
            return
        if (tickets := int(_read(store, _TICKETS) or 0)) > answered:
            store.set(_ANSWER, f"{tickets} {began_ns}")
            answered = tickets


def ask(store: Any, last_ns: int, turns: Iterable[object]) -> int | None:
    """Another rank's part. If this process was in an earlier round, rank 0 may still be giving its `last_ns`."""
    ticket = store.add(_TICKETS, 1)
    for _ in turns:
        answered, began_ns = map(int, (_read(store, _ANSWER) or b"0 0").split())
        if answered >= ticket and began_ns != last_ns:
            store.add(f"{_TAKEN}/{began_ns}", 1)
            return began_ns
    return None


def _read(store: Any, key: str) -> bytes | None:
    return store.get(key) if store.check([key]) else None
