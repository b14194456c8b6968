"""The time in which a rank waits for others, which would otherwise look like its own work."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from .. import _probe, _wrapping
from .._wrapping import End
from .groups import Group
from .passes import Loop
from .waits import Operation, Waits, ending

# Each operation's methods of `ProcessGroup`, over PyTorch's versions. All of `torch.distributed` goes through them.
_COLLECTIVES = {
    "all_reduce": ["allreduce", "allreduce_coalesced"],
    "all_gather": [
        "allgather",
        "_allgather_base",
        "all_gather_single",
        "allgather_coalesced",
        "all_gather_single_coalesced",
        "allgather_into_tensor_coalesced",
    ],
    "reduce_scatter": [
        "reduce_scatter",
        "_reduce_scatter_base",
        "reduce_scatter_single",
        "reduce_scatter_single_coalesced",
        "reduce_scatter_tensor_coalesced",
    ],
    "all_to_all": ["alltoall", "alltoall_base", "all_to_all_single"],
    "gather": ["gather", "gather_single", "gather_into_tensor"],
    "broadcast": ["broadcast"],
    "reduce": ["reduce"],
    "scatter": ["scatter"],
    "barrier": ["barrier"],
}
_TRANSFERS = {"send": ["send"], "recv": ["recv", "recv_anysource"]}
# The same for the functional collectives, which DTensor uses. They call the group from C++.
_FUNCTIONAL = {
    "all_reduce": ["all_reduce", "all_reduce_coalesced"],
    "all_gather": ["all_gather_into_tensor", "all_gather_into_tensor_coalesced"],
    "reduce_scatter": ["reduce_scatter_tensor", "reduce_scatter_tensor_coalesced"],
    "all_to_all": ["all_to_all_single"],
    **{operation: [operation] for operation in ("gather", "broadcast", "reduce", "scatter")},
}
# The members of any other may pass different sizes, which would look like a mismatch.
_SIZED = {"all_reduce", "broadcast", "reduce", "all_gather", "reduce_scatter", "send", "recv"}


class Exchanges:
    """Times the waits in `torch.distributed` and in DDP."""

    def __init__(self, torch: Any, loop: Loop) -> None:
        self._torch, self._loop = torch, loop
        self._c10d = torch.distributed.distributed_c10d
        self._groups: WeakKeyDictionary[Any, Group | None] = WeakKeyDictionary()
        self._waits = Waits(torch)

        for operation, methods in {**_COLLECTIVES, **_TRANSFERS}.items():
            for method in filter(functools.partial(hasattr, self._c10d.ProcessGroup), methods):
                _wrapping.wrap_native(self._c10d.ProcessGroup, method, functools.partial(self._enqueue, operation))
        for operation, names in _FUNCTIONAL.items():
            self._wrap_operators(names, functools.partial(self._enqueue_functional, operation))
        self._wrap_operators(["wait_tensor", "wait_tensors"], self._await_results)

        # DDP communicates from C++.
        ddp = torch.nn.parallel.DistributedDataParallel
        _wrapping.wrap(ddp, "_post_forward", lambda model, *_, **__: functools.partial(self._await_gradients, model))
        _wrapping.wrap(ddp, "_distributed_broadcast_coalesced", functools.partial(self._block, "broadcast"))
        _wrapping.wrap(ddp, "_match_all_reduce_for_bwd_pass", functools.partial(self._block, "all_reduce"))

    def _wrap_operators(self, names: list[str], begin: _wrapping.Begin) -> None:
        """Wraps below the operator, as the compiler knows that by identity, and above what TorchScript knows."""
        for name in names:
            if (operator := getattr(self._torch.ops._c10d_functional, name, None)) is not None:
                _wrapping.wrap(operator, "_op", begin)
                self._torch.jit._builtins._register_builtin(operator._op, f"_c10d_functional::{name}")

    def _group(self, group: Any) -> Group | None:
        """None unless the host waits for some of its operations."""
        if not _probe.is_recording:
            return None
        if group not in self._groups:
            known = Group(self._c10d, group) if group in self._c10d._world.pg_map else None
            self._groups[group] = known if known and known.has_host_backend() else None
        return self._groups[group]

    def _on_host(self, group: Any, device: str) -> Group | None:
        known = self._group(group)
        return known if known and known.is_on_host(device) and not self._torch.compiler.is_compiling() else None

    def _tensors(self, values: Any) -> Iterator[Any]:
        for value in values:
            if isinstance(value, self._torch.Tensor):
                yield value
            elif isinstance(value, (list, tuple)):
                yield from self._tensors(value)

    def _enqueue(self, operation: str, group: Any, /, *args: Any, **kwargs: Any) -> End | None:
        if self._group(group) is None:
            return None
        args = (*args, *kwargs.values())
        options = next((arg for arg in args if hasattr(arg, "asyncOp")), None)
        first = next(self._tensors(args), options)
        device = getattr(getattr(first, "device", None), "type", "cpu")
        known = self._on_host(group, device)
        if known is None:
            return None

        def after(work: Any) -> None:
            # A call that raised has enqueued nothing.
            if work is None:
                return
            size = self._size(args[:1]) if operation in _SIZED else _probe.UNKNOWN
            if operation in _TRANSFERS:
                member = args[1] if len(args) > 2 else None
                begin, is_async = known.transfer(device, operation, size, member), False
            else:
                begin, is_async = known.collective(device, operation, size), getattr(options, "asyncOp", True)
            self._waits.operations[work] = Operation(begin, is_async=is_async)

        return after

    def _enqueue_functional(self, operation: str, /, *args: Any, **_: object) -> End | None:
        group = next((arg for arg in reversed(args) if isinstance(arg, (str, self._c10d.ProcessGroup))), None)

        def after(results: Any) -> None:
            storages = self._storages([results])
            # Under a mode such as `with torch.device(...)`, the operator calls itself.
            if group is None or not storages or storages[0] in self._waits.operations:
                return
            device = storages[0].device.type
            known = self._on_host(self._c10d._resolve_process_group(group) if isinstance(group, str) else group, device)
            if known is not None:
                size = self._size([results]) if operation in _SIZED else _probe.UNKNOWN
                under_way = Operation(known.collective(device, operation, size), is_async=True)
                self._waits.operations.update(dict.fromkeys(storages, under_way))

        return after if _probe.is_recording else None

    def _await_results(self, *args: Any, **_: object) -> End | None:
        """Nothing tells whether the operation has finished already."""
        storages = self._storages(args) if self._waits.operations else []
        return next(filter(None, (self._waits.wait(storage, lambda: False) for storage in storages)), None)

    def _storages(self, values: Any) -> list[Any]:
        """The key that a result shares with its views. The tensors that tracers use stand for no operation."""
        if self._torch.compiler.is_compiling():
            return []
        plain = (tensor for tensor in self._tensors(values) if type(tensor) is self._torch.Tensor)
        try:
            return [tensor.untyped_storage() for tensor in plain]
        except RuntimeError:
            return []

    def _size(self, values: Any) -> int:
        tensors = list(self._tensors(values))
        if any(tensor.layout != self._torch.strided for tensor in tensors):
            return _probe.UNKNOWN
        return sum(tensor.numel() * tensor.element_size() for tensor in tensors)

    def _block(self, operation: str, model: Any, /, *_: object, **__: object) -> End | None:
        known = self._on_host(model.process_group, model.device_type)
        return ending(known.collective(model.device_type, operation, _probe.UNKNOWN)()) if known else None

    def _await_gradients(self, model: Any, output: Any) -> None:
        """DDP waits in a callback at the end of the backward pass. One that is queued earlier runs just before it."""
        if not (self._loop.has_begun and model.require_backward_grad_sync and self._torch.is_grad_enabled()):
            return
        group, device = model.process_group, model.device_type
        queue = self._torch.autograd.Variable._execution_engine.queue_callback

        def begin_wait() -> int:
            known = self._on_host(group, device)
            return known.collective(device, "all_reduce", _probe.UNKNOWN)() if known else _probe.begin("gradient sync")

        cut = functools.partial(_wrapping.attempt, self._loop.cut_backward, begin_wait)

        def on_backward(_: object) -> None:
            if not _wrapping.is_tracing():
                _wrapping.attempt(queue, cut)

        _wrapping.keep_eager(on_backward)
        for tensor in self._torch.nn.parallel.distributed._find_tensors(output):
            if tensor.grad_fn is not None:
                tensor.grad_fn.register_prehook(on_backward)
