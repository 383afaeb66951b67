"""Puts the command that `AIRSL_WASM_BUNDLE` names into the wheel. Without it the wheel is pure."""

import os
import re
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleCommand(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if command := os.environ.get("AIRSL_WASM_BUNDLE"):
            build_data["force_include"][command] = "airsl_wasm/bin/airsl-wasm"
            build_data["pure_python"] = False
            build_data["tag"] = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
