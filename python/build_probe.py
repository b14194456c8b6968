"""Builds the probe with cargo, and puts it into the wheel."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARY = "liblagline_probe.so"
BUILD = "build --release --locked --package lagline-probe --message-format json-render-diagnostics"


class BuildProbe(BuildHookInterface):
    """The probe runs only on Linux. Elsewhere the package comes without it, and its timers do nothing."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            return
        if shutil.which("cargo") is None:
            raise SystemExit("building lagline's probe needs Rust, and there is no `cargo` on PATH")
        built = subprocess.run(["cargo", *BUILD.split()], cwd=self.root, check=True, stdout=subprocess.PIPE)
        files = (file for line in built.stdout.splitlines() for file in json.loads(line).get("filenames", []))
        build_data["force_include"][next(file for file in files if file.endswith(LIBRARY))] = f"lagline/{LIBRARY}"
        # It is loaded with ctypes, so one wheel serves every Python.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["pure_python"] = False
