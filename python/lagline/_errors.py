"""The exceptions and the warning. The engine raises and issues them through this module."""

import os
import sys
import warnings


class LaglineError(Exception):
    """Any failure of lagline's own. What the operating system refuses is an `OSError`, as everywhere."""


class ConfigError(LaglineError, ValueError):
    """A wrong option, column, query or connection, found before any data is read."""


class InputError(LaglineError):
    """An input that cannot be used. The message names the file, the place and the cause."""


class LaglineWarning(UserWarning):
    """Something in the input was mended or lost, and the work went on."""


def os_error(number: int, path: str) -> OSError:
    """The subclass that goes with the number, such as `FileNotFoundError`."""
    return OSError(number, os.strerror(number), path)


def warn(text: str) -> None:
    """Warns at the line that called lagline."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, LaglineWarning, stacklevel=level)
