"""The ways to wait for an operation: on its work, on a future, or on a functional collective's result."""

from __future__ import annotations

from typing import Any, Callable
from weakref import WeakKeyDictionary

from .. import _probe, _wrapping
from .._wrapping import End


class Operation:
    """An operation that is under way. Only the first wait for it is timed."""

    def __init__(self, begin: Callable[[], int], *, is_async: bool) -> None:
        self.begin, self.is_async = begin, is_async
        self.is_awaited = False

    def wait(self, is_done: Callable[[], bool]) -> End | None:
        """An operation that finished in the background has no known end, and no wait."""
        was_awaited, self.is_awaited = self.is_awaited, True
        return None if was_awaited or (self.is_async and is_done()) else ending(self.begin())


class Waits:
    """Follows each operation to whatever the job waits on, and keeps none of that alive."""

    def __init__(self, torch: Any) -> None:
        self.operations: WeakKeyDictionary[Any, Operation] = WeakKeyDictionary()
        work, future = torch.distributed.distributed_c10d.Work, torch._C.Future
        _wrapping.wrap_native(work, "wait", lambda on, /, *_, **__: self.wait(on, on.is_completed))
        _wrapping.wrap_native(future, "wait", lambda on, /, *_, **__: self.wait(on, on.done))
        _wrapping.wrap_native(work, "get_future", self._pass_on)
        _wrapping.wrap_native(future, "then", self._pass_on)
        _wrapping.wrap(torch._C, "_collect_all", self._collect)

    def wait(self, on: Any, is_done: Callable[[], bool]) -> End | None:
        """Begins the wait, if `on` stands for an operation."""
        operation = self._of(on)
        return operation.wait(is_done) if operation else None

    def _of(self, handle: Any) -> Operation | None:
        return self.operations.get(handle) if self.operations else None

    def _pass_on(self, source: Any, /, *_: object, **__: object) -> End | None:
        operation = self._of(source)
        if operation is None:
            return None
        return lambda future: None if future is None else self.operations.update({future: operation})

    def _collect(self, futures: Any = None, /, *_: object, **__: object) -> End | None:
        """A wait for several operations is attributed to the last of them."""
        listed = reversed(futures) if isinstance(futures, (list, tuple)) else ()
        return next(filter(None, (self._pass_on(each) for each in listed if hasattr(each, "then"))), None)


def ending(opened: int) -> End:
    """The way to end a range."""
    return lambda _: _probe.library.lagline_end(opened)
