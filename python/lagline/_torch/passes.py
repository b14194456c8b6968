"""The training loop: forward passes, backward passes and optimizers."""

from __future__ import annotations

import os
import threading
from typing import Any, Callable

from .. import _probe, _wrapping
from .._wrapping import End
from . import job
from .evaluation import Evaluations
from .steps import Steps
from .updates import Updates


class Loop:
    """Times the outermost pass or host overhead of the thread that trains."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        # Whether one was ever made, be it before a fork or before the timers.
        self._has_optimizer = False
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

        _wrapping.wrap(torch.nn.Module, "__call__", self._forward, unless=self)
        # Below `backward` and `grad`, which the compiler knows by their identity.
        _wrapping.wrap(torch.autograd, "_engine_run_backward", self._backward, unless=self)
        _wrapping.wrap(torch.amp.GradScaler, "step", lambda _, optimizer, *__, **___: self._optimizer(optimizer))
        _wrapping.wrap(torch.optim.Optimizer, "__init__", lambda new, /, *_, **__: lambda _: self._add_optimizer(new))
        self._wrap_optimizers(torch.optim.Optimizer)

    def _reset(self) -> None:
        self.steps, self._evaluations = Steps(), Evaluations()
        self._updates = Updates(self._torch)
        # Whether a pass or host overhead is open, so that whatever runs now is part of it.
        self.is_busy = False
        self.has_begun = False
        self._trains = False
        self._thread = threading.get_ident()
        self._range = 0
        self._optimizers_open = 0
        self._is_in_backward = False
        # A model that is called inside a compiled function is never seen, so the time before `backward` stands for it.
        self._has_seen_forward = False
        # It is None if the timers began at a backward pass, and so could not have seen one.
        self._is_blind: bool | None = False
        self._has_loader = False
        # A range that ends when the next one begins.
        self._lingering = 0

    def _wrap_optimizers(self, base: Any) -> None:
        """PyTorch wraps each class's `step` when it is first used. Its hooks would not tell of a step that raises."""
        add_hooks = base.profile_hook_step
        base.profile_hook_step = staticmethod(lambda step: _wrapping.wrapped(add_hooks(step), self._optimizer))
        classes, seen = [base], set()
        while classes:
            kind = classes.pop()
            classes.extend(kind.__subclasses__())
            if kind not in seen and getattr(vars(kind).get("step"), "hooked", False):
                _wrapping.wrap(kind, "step", self._optimizer)
                self._has_optimizer = True
            seen.add(kind)

    def _add_optimizer(self, optimizer: object) -> None:
        self.steps.add_optimizer(id(optimizer))
        self._has_optimizer = True
        if not self.has_begun:
            self._thread = threading.get_ident()
            self._trains = self._trains or not _probe.expects_group()

    def _is_ours(self) -> bool:
        """Whether to time what the caller does. Launchers and loader workers never train, and so stay unknown."""
        if threading.get_ident() != self._thread or self._torch.compiler.is_compiling():
            return False
        if not self.has_begun:
            if not (self._trains or (job.has_group and _probe.is_recording)):
                return False
            self.has_begun = _probe.start(is_rank=True)
            _wrapping.tell_status()
            _probe.library.lagline_step_begin(_probe.UNKNOWN)
        if self._lingering:
            _probe.library.lagline_end(self._lingering)
            self._lingering = 0
        self._settle()
        return True

    def _settle(self) -> None:
        if not self.is_busy and not self._optimizers_open:
            self.steps.settle()

    def _may_update_by_hand(self) -> bool:
        return not (self.steps.has_stepped or self._optimizers_open)

    def _look_for_update(self, *, begins_anew: bool) -> None:
        """Where an update would not show, and no optimizer could be accumulating, each backward pass is a step."""
        if self._may_update_by_hand():
            would_show = self._has_optimizer or self._updates.are_evident
            if self._updates.has_come() or (begins_anew and self.steps.backwards and not would_show):
                self.steps.after_update_by_hand()

    def _open(self, opened: int) -> End:
        self._range, self.is_busy = opened, True
        return self._close

    def _close(self, _: object = None) -> None:
        if self.is_busy:
            self.is_busy = False
            _probe.library.lagline_end(self._range)

    def _presume_forward(self) -> None:
        if self._is_blind and not self.is_busy and not self._lingering:
            self._lingering = _probe.begin("forward", self.steps.backwards)

    def overhead(self, name: str) -> End | None:
        """Begins something that only the host does."""
        if self.is_busy or not self._is_ours():
            return None
        return self._open(_probe.begin_on_host(name))

    def _evaluate(self, opened: int) -> End:
        """What follows an evaluation's pass, such as its metrics, is part of it."""
        self.is_busy = True

        def end(_: object) -> None:
            self.is_busy, self._lingering = False, opened

        return end

    def load(self, source: object) -> End | None:
        """Begins the fetching of a batch, from a loader or its iterator."""
        if not self._is_ours():
            return None
        if not self._optimizers_open:
            self.steps.before_batch()
        self._look_for_update(begins_anew=True)
        self._has_loader = True
        data = id(vars(source).get("dataset", vars(source).get("_dataset")))
        if self._evaluations.has_fetch(data):
            close = self._evaluate(_probe.begin_on_host("evaluation"))
        else:
            close = self._open(_probe.begin_on_host("data loading", self.steps.backwards))

        def end(batch: object) -> None:
            close(None)
            self._evaluations.after_fetch(data, has_batch=batch is not None)
            if batch is not None:
                self._presume_forward()

        return end

    def _forward(self, module: Any, /, *_: object, **__: object) -> End | None:
        has_gradients = self._torch.is_grad_enabled()
        if (self._optimizers_open and not has_gradients) or not self._is_ours():
            return None
        has_weights = next(iter(self._torch.nn.Module.parameters(module)), None) is not None
        self._look_for_update(begins_anew=has_gradients and has_weights)
        if has_gradients and has_weights and self._may_update_by_hand():
            self._updates.watch(module)
        if not has_gradients and self._evaluations.has_forward(id(module) if has_weights else None, self.steps.count):
            return self._evaluate(_probe.begin("evaluation"))
        self._has_seen_forward = self._has_seen_forward or has_weights
        return self._open(_probe.begin("forward", self.steps.microbatch(id(module))))

    def _backward(self, *_: object, accumulate_grad: bool = False, **__: object) -> End | None:
        had_begun = self.has_begun
        if accumulate_grad and not self._torch.compiler.is_compiling():
            self._trains, self._thread = True, threading.get_ident()
        if not self._is_ours():
            return None
        self._look_for_update(begins_anew=accumulate_grad and self._is_blind is not False)
        if self.steps.backwards == 0:
            self._is_blind = not self._has_seen_forward if had_begun else None
            self._has_seen_forward = False
        self._evaluations.before_backward()
        self._open(_probe.begin("backward", self.steps.backwards))
        self.steps.backwards += accumulate_grad
        self._is_in_backward = True
        return self._end_backward

    def _end_backward(self, _: object) -> None:
        self._is_in_backward = False
        self._close()
        if self._may_update_by_hand():
            self._updates.after_backward()
        self._after_pass()

    def cut_backward(self, begin_wait: Callable[[], int]) -> None:
        """The gradients are computed, and the rest of the backward pass waits for other ranks."""
        if self._is_in_backward:
            self._is_in_backward = False
            self._close()
            self._open(begin_wait())

    def _optimizer(self, optimizer: object, /, *_: object, **__: object) -> End | None:
        """It does not mark the loop as busy, since a closure may run passes inside it."""
        is_inner = self.is_busy or self._optimizers_open > 0
        if not (self.has_begun if is_inner else self._is_ours()):
            return None
        if is_inner:
            return lambda _: self.steps.after_optimizer(id(optimizer))
        self.steps.before_optimizer(id(optimizer))
        opened = _probe.begin("optimizer")
        self._optimizers_open += 1

        def end(_: object) -> None:
            self._optimizers_open -= 1
            _probe.library.lagline_end(opened)
            self.steps.after_optimizer(id(optimizer))
            self._after_pass()

        return end

    def _after_pass(self) -> None:
        self._settle()
        if not self._has_loader:
            self._presume_forward()
