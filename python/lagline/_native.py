"""Loads the engine, which the copy of this package inside `lagline record` lacks."""

from __future__ import annotations

import importlib
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol

    from ._engine import Batches, Engine, Graph

    class Native(Protocol):
        VERSION: str
        Batches: type[Batches]
        Engine: type[Engine]
        Graph: type[Graph]
        command: Callable[[list[str], list[str], str], int]
        function_names: Callable[[], list[str]]


def load() -> Native:
    try:
        return importlib.import_module("lagline._engine")
    except ModuleNotFoundError as missing:
        if missing.name != "lagline._engine":
            raise
        raise ImportError(
            f"the copy of lagline in {os.path.dirname(__file__)} has only the timers; "
            "for the rest, install the package with pip",
            name=missing.name,
        ) from None


def __getattr__(name: str) -> str:
    # Tools ask every loaded module for it, and are ready only for an AttributeError.
    if name == "__version__":
        try:
            return load().VERSION
        except ImportError as missing:
            raise AttributeError(str(missing)) from None
    raise AttributeError(name)
