"""Instruments PyTorch, if the process ever imports it. Both sitecustomize and lagline.pth import this; it runs once."""

import os
import sys

from _lagline_imports import when_imported  # type: ignore[import-not-found]


def _instrument(_torch: object) -> None:
    try:
        import lagline

        lagline.instrument()
    except Exception as error:
        print(f"lagline: PyTorch is not timed: {error!r}", file=sys.stderr)


if os.environ.get("LAGLINE_INSTRUMENT") != "0":
    when_imported("torch", _instrument)
