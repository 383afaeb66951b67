import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def shell(tmp_path):
    """Runs a script in an empty directory, with the command on `PATH`."""

    def run(script, *, code=0, stdin=""):
        path = f"{Path(os.environ['AIRSL_WASM_BIN']).parent}:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run
