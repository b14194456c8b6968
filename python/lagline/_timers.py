"""The steps and phases that a job marks itself."""

from __future__ import annotations

import functools
import operator
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Callable, TypeVar, cast

from . import _probe, _wrapping

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LARGEST_STEP = (1 << 62) - 1

# Whether the job has marked a step, which ends the automatic ones.
marks_steps = False
marked_steps = 0
_step_depth = 0


class Phase:
    """A named range, which `phase` makes: a context manager and a decorator."""

    __slots__ = ("_name", "_ranges")

    def __init__(self, name: str) -> None:
        self._name = name
        self._ranges: list[int] = []

    def __enter__(self) -> None:
        if not _wrapping.is_tracing() and (_probe.is_recording or _probe.start(is_rank=False)):
            self._ranges.append(_probe.begin(self._name))

    def __exit__(self, *error: object) -> None:
        if not _wrapping.is_tracing() and self._ranges and _probe.is_recording:
            _probe.library.lagline_end(self._ranges.pop())

    def __call__(self, function: _Function) -> _Function:
        """Times each call of `function`."""
        name = self._name

        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            if _wrapping.is_tracing():
                return function(*args, **kwargs)
            with Phase(name):
                return function(*args, **kwargs)

        return cast(_Function, timed)


class _Step:
    __slots__ = ("_number",)

    def __init__(self, number: int) -> None:
        self._number = number

    def __enter__(self) -> None:
        global marks_steps, _step_depth
        marks_steps = True
        _step_depth += 1
        if _step_depth == 1 and _probe.start(is_rank=True):
            _probe.library.lagline_step_begin(self._number)

    def __exit__(self, *error: object) -> None:
        global marked_steps, _step_depth
        _step_depth = max(_step_depth - 1, 0)
        if _step_depth == 0 and _probe.is_recording:
            marked_steps += 1
            _probe.end_step()


def phase(name: str) -> Phase:
    """Times a part of a step, on the host and on the current CUDA stream: `with phase("forward"):`.

    It is also a decorator. Inside code that `torch.compile` traces, it does nothing.
    """
    if _wrapping.is_tracing():
        # The compiler can break a graph inside this context, and inside none of ours.
        return nullcontext()  # type: ignore[return-value]
    if not isinstance(name, str):
        raise TypeError(f'a phase needs a name, as in lagline.phase("forward"), not a {type(name).__name__}')
    return Phase(name)


def step(number: int | None = None) -> AbstractContextManager[None]:
    """Marks one training step: `with step():`. The time since the last one, such as data loading, is part of it.

    Steps count from 0, or take the job's own `number`. Numbers never go back: after a lower one, counting goes on.
    """
    if _wrapping.is_tracing():
        return nullcontext()
    return _Step(_probe.UNKNOWN if number is None else max(0, min(operator.index(number), _LARGEST_STEP)))


def _leave_parent() -> None:
    global marks_steps, _step_depth
    marks_steps, _step_depth = False, 0


if _probe.library is not None:
    os.register_at_fork(after_in_child=_leave_parent)
_wrapping.keep_eager(phase, step, Phase.__init__, Phase.__enter__, Phase.__exit__, Phase.__call__)
_wrapping.keep_eager(_Step.__enter__, _Step.__exit__)
_wrapping.keep_eager(Phase("")(phase), with_callees=False)
