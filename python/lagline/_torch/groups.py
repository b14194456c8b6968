"""A process group, and the numbers of its operations."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable

from .. import _probe

# The host waits for these. NCCL's operations run on the device, where the probe's plugin times them.
_HOST_BACKENDS = ("gloo", "mpi")


class Group:
    """Every member counts the same calls, so that their numbers match."""

    def __init__(self, c10d: Any, group: Any) -> None:
        pairs = (part.partition(":") for part in c10d.get_backend_config(group).split(","))
        self._backends = {device: backend for device, _, backend in pairs if backend in _HOST_BACKENDS}
        self._ranks: list[int] = c10d.get_process_group_ranks(group)
        self._comm = group.group_name
        self._label = f"{group.group_desc} [{listed(self._ranks)}]"
        self._seq = 0
        self._transfers: Counter[tuple[str, int]] = Counter()
        if self._backends:
            self._tell()

    def has_host_backend(self) -> bool:
        """Whether the host waits for any of its operations."""
        return bool(self._backends)

    def is_on_host(self, device: str) -> bool:
        """Whether the host waits for its operations on this type of device."""
        return device in self._backends

    def collective(self, device: str, operation: str, size: int) -> Callable[[], int]:
        """Counts a collective, and returns the way to begin the wait for it."""
        self._seq += 1
        self._tell()
        numbers = _probe.name(f"{self._backends[device]}:{operation}"), _probe.name(self._comm), self._seq, size
        return lambda: _probe.library.lagline_begin_collective(*numbers)

    def transfer(self, device: str, operation: str, size: int, member: int | None) -> Callable[[], int]:
        """The same for a send or a receive, which each pair of ranks counts for itself."""
        peer = _probe.UNKNOWN if member is None else self._ranks[member]
        self._transfers[operation, peer] += 1
        name, seq = _probe.name(f"{self._backends[device]}:{operation}"), self._transfers[operation, peer]
        return lambda: _probe.library.lagline_begin_p2p(name, _probe.name(self._comm), seq, size, peer)

    def _tell(self) -> None:
        _probe.library.lagline_member(_probe.name(self._label), _probe.name(self._comm), self._seq)


def listed(ranks: list[int]) -> str:
    """Ranks as runs with a stride: `0-24/8 30` for 0, 8, 16, 24 and 30."""
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and (len(runs[-1]) == 1 or rank - runs[-1][-1] == runs[-1][1] - runs[-1][0]):
            runs[-1].append(rank)
        else:
            runs.append([rank])
    return " ".join(map(_run, runs))


def _run(ranks: list[int]) -> str:
    if len(ranks) == 1:
        return str(ranks[0])
    stride = ranks[1] - ranks[0]
    return f"{ranks[0]}-{ranks[-1]}" + (f"/{stride}" if stride > 1 else "")
