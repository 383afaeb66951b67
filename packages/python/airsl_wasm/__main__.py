"""`python -m airsl_wasm` runs the command that the engines use."""

import os
import sys

from ._binary import find_binary
from .engine_errors import WorkerError

try:
    os.execvp(find_binary(), ["airsl-wasm", *sys.argv[1:]])
except (WorkerError, OSError) as error:
    sys.exit(f"airsl: {error}")
