"""The `lagline` command, run by the engine inside this Python."""

import os
import signal
import sys

from ._native import load

_PACKAGE = os.path.dirname(os.path.abspath(__file__))


def main() -> int:
    # Python's handler only sets a flag, which nobody reads while the engine runs. What the shell ignores stays ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python ignores it, and a job under `record` would inherit that.
    if hasattr(signal, "SIGXFSZ"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return load().command(["lagline", *sys.argv[1:]], _relaunch(), _PACKAGE)


def _relaunch() -> "list[str]":
    """Starts this same copy again, whatever the current folder and the environment hold."""
    code = f"import sys; sys.path.append({os.path.dirname(_PACKAGE)!a}); from lagline._command import main"
    return [sys.executable, "-I", "-S", "-c", f"{code}; sys.exit(main())"]
