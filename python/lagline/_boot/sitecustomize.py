"""Python runs this at its start under `lagline record`. It instruments PyTorch, if the process ever imports it."""

import os
import sys

import _lagline_start  # type: ignore[import-not-found]  # noqa: F401

_BOOT = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(_BOOT)


def _find(name: str, folders: "list[str]") -> "object":
    from importlib.machinery import PathFinder

    return PathFinder.find_spec(name, folders)


class _OwnCopy:
    """Finds the package that came with `record`, where none is installed."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        if name != "lagline":
            return None
        others = (each for each in sys.meta_path if hasattr(each, "find_spec") and not isinstance(each, _OwnCopy))
        # A mere folder of that name, such as a store, has no origin.
        found = (spec for spec in (finder.find_spec(name, None) for finder in others) if spec and spec.origin)
        return next(found, None) or _find(name, [os.path.dirname(_PACKAGE)])


def _run_shadowed() -> None:
    """Runs the sitecustomize that Python would have run, which then takes this one's place."""
    spec = _find("sitecustomize", sys.path)
    if spec is not None:
        del sys.modules["sitecustomize"]
        import sitecustomize  # type: ignore[import-not-found]  # noqa: F401


sys.meta_path.insert(0, _OwnCopy())  # type: ignore[arg-type]
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _BOOT]
_run_shadowed()
