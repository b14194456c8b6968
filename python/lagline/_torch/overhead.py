"""What the host does beside the passes: loading, saving, compiling and collecting garbage."""

from __future__ import annotations

import gc
import io
import time
from typing import Any

from .. import _probe, _wrapping
from .._boot._lagline_imports import when_imported
from .._wrapping import End
from .passes import Loop

# The youngest objects are collected hundreds of times a second, in microseconds.
_MIN_COLLECTION_NS = 200_000
_SAVERS = {"torch.distributed.checkpoint": ["save", "async_save"], "safetensors.torch": ["save_file"]}


def wrap_all(torch: Any, loop: Loop) -> None:
    """Times each of them from now on."""
    loading = torch.utils.data.dataloader
    _wrapping.wrap(loading.DataLoader, "__iter__", loop.load, unless=loop)
    _wrapping.wrap(loading._BaseDataLoaderIter, "__next__", loop.load, unless=loop)
    _wrap_savers(torch, loop)
    when_imported("torch._dynamo", lambda dynamo: _wrapping.attempt(_follow_compiler, dynamo, loop))
    _follow_collections(loop)


def _wrap_savers(torch: Any, loop: Loop) -> None:
    def begin(*args: object, **_: object) -> End | None:
        # Pickling a tensor saves it to memory.
        return None if any(isinstance(arg, io.BytesIO) for arg in args) else loop.overhead("checkpoint")

    def wrap_module(module: Any) -> None:
        for name in _SAVERS[module.__name__]:
            if hasattr(module, name):
                _wrapping.wrap(module, name, begin)

    _wrapping.wrap(torch.serialization, "save", begin)
    torch.save = torch.serialization.save
    for name in _SAVERS:
        when_imported(name, lambda module: _wrapping.attempt(wrap_module, module))


def _follow_compiler(dynamo: Any, loop: Loop) -> None:
    ranges: list[int] = []

    def begin() -> None:
        if loop.has_begun:
            ranges.append(_probe.begin_on_host("compilation"))

    def end() -> None:
        if ranges:
            _probe.library.lagline_end(ranges.pop())

    dynamo.on_compile_start(lambda *_: _wrapping.attempt(begin))
    dynamo.on_compile_end(lambda *_: _wrapping.attempt(end))


def _follow_collections(loop: Loop) -> None:
    began_ns, clock = 0, time.perf_counter_ns

    def on_collection(moment: str, _: object) -> None:
        nonlocal began_ns
        if moment == "start":
            began_ns = clock()
        elif began_ns and loop.has_begun and (duration_ns := clock() - began_ns) >= _MIN_COLLECTION_NS:
            _probe.library.lagline_pause(_probe.name("garbage collection"), duration_ns)

    _wrapping.keep_eager(on_collection)
    gc.callbacks.append(on_collection)
