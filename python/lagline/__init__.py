"""Timers for a training job. They send to `lagline record`, and do nothing without it.

for batch in loader:
    with lagline.step():
        with lagline.phase("forward"):
            loss = model(batch)
"""

from . import _torch
from ._boot._lagline_imports import when_imported
from ._timers import Phase, phase, step

__all__ = ["Phase", "instrument", "phase", "step"]


def instrument() -> None:
    """Times a PyTorch job with no other change to it: steps, passes, data loading, waits and garbage collection.

    It takes effect once torch is imported. `lagline record` calls it for you, and a second call does nothing.
    """
    when_imported("torch", _torch.instrument)


when_imported("torch", _torch.attach)
