"""Finding the `airsl-wasm` command."""

import os
import shutil
from pathlib import Path

from .engine_errors import WorkerError

_VARIABLE = "AIRSL_WASM_BIN"
_BUNDLED = Path(__file__).with_name("bin") / "airsl-wasm"


def find_binary() -> str:
    if named := os.environ.get(_VARIABLE):
        return named
    if _BUNDLED.is_file():
        return str(_BUNDLED)
    if found := shutil.which("airsl-wasm"):
        return found
    raise WorkerError(
        f"cannot find the airsl-wasm command: {_VARIABLE} is not set, "
        "this package was built without it, and it is not on PATH"
    )
