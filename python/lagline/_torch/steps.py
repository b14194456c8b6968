"""Where a step ends, in a job that does not say."""

from __future__ import annotations

from .. import _probe, _timers

_MAX_MODULES = 4096


class Steps:
    """A step ends when each of the optimizers that take part in every step has had its turn.

    Optimizers and modules are known by their `id`, so that none is kept alive.
    """

    def __init__(self) -> None:
        self.backwards = 0
        self.count = 0
        self.has_stepped = False
        self._expected: set[int] = set()
        self._new: set[int] = set()
        self._stepped: set[int] = set()
        self._forwards: dict[int, int] = {}
        self._marked = _timers.marked_steps

    def add_optimizer(self, optimizer: int) -> None:
        """New optimizers are taken to replace the old ones."""
        self._new.add(optimizer)
        self._expected = set(self._new)

    def before_batch(self) -> None:
        """An optimizer that has not stepped by the next batch is not waited for."""
        if self._stepped and self.backwards:
            self._end()

    def before_optimizer(self, optimizer: int) -> None:
        """An optimizer that has not stepped by another's second step is not waited for."""
        if optimizer in self._stepped and self.backwards > 1:
            self._end()

    def after_update_by_hand(self) -> None:
        """Ends the step of a job in which no optimizer has stepped."""
        if not _timers.marks_steps:
            _probe.end_step()
            self._forget()

    def after_optimizer(self, optimizer: int) -> None:
        """Counts its turn, even if it was skipped."""
        self._stepped.add(optimizer)
        self.has_stepped = True

    def settle(self) -> None:
        """Ends the step if it is whole. Call it when no pass is open."""
        if self._marked != _timers.marked_steps:
            self._marked = _timers.marked_steps
            self._forget()
        elif self._stepped and self._expected <= self._stepped:
            self._end()

    def microbatch(self, module: int) -> int:
        """Counts a forward pass. In a pipeline, several come before the first backward pass."""
        if len(self._forwards) >= _MAX_MODULES:
            self._forwards.clear()
        number = max(self._forwards.get(module, 0), self.backwards)
        self._forwards[module] = number + 1
        return number

    def _end(self) -> None:
        if not _timers.marks_steps:
            _probe.end_step()
            self._expected = self._expected & self._stepped or set(self._stepped)
            self._forget()

    def _forget(self) -> None:
        self.count += 1
        self.backwards = 0
        self._new.clear()
        self._stepped.clear()
        self._forwards.clear()
