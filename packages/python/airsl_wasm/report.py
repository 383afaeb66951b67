"""What the worker says of a call, as a run or an error."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from ._values import unpack, unpack_first
from ._worker import Message
from .engine_errors import ConfigError, PolicyError, WorkerError
from .errors import (
    ConversionError,
    DeniedError,
    ExitError,
    LimitError,
    LuaError,
    LuaRuntimeError,
    LuaSyntaxError,
    SandboxError,
)
from .run import Run, Usage

_LIMITS = ("instructions", "fuel", "account", "memory", "timeout", "output", "disk")
_CLASSES: dict[str, type[LuaError]] = {
    "syntax": LuaSyntaxError,
    "runtime": LuaRuntimeError,
    "denied": DeniedError,
    "exit": ExitError,
    "conversion": ConversionError,
    "policy": PolicyError,
    "worker": WorkerError,
    **dict.fromkeys(_LIMITS, LimitError),
    **dict.fromkeys(("config", "protocol", "recording", "unreadable"), ConfigError),
}


@dataclass(frozen=True)
class EngineUsage(Usage):
    """All that `airsl-wasm run --report` writes. `fuel` is the figure to bill on."""

    instructions: int = 0
    peak_memory: int = 0
    outcome: str = "ok"
    """`ok`, `error`, `cancelled`, or the limit that was reached."""
    wall_ms: float = 0.0
    output_bytes: int = 0
    disk_bytes: int = 0
    host_calls: int = 0
    limits: Mapping[str, int | None] = field(default_factory=dict, hash=False)
    """`memory`, `instructions`, `fuel`, `timeout_ms`, `output` and `disk`. `None` is no limit."""


@dataclass(frozen=True)
class EngineRun(Run):
    usage: EngineUsage


@dataclass(frozen=True)
class AuditRecord:
    """One thing that a script asked of the host. It holds no file contents or variable values."""

    time: datetime
    operation: str
    """Such as `fs.read`."""
    target: str
    allowed: bool


def conclude(done: Message, value: bytes) -> EngineRun:
    if "error" in done:
        error = _error(done, done["error"])
        # The script's error matters more than a table with no Python form.
        with suppress(ValueError):
            error.value = unpack(value)
        raise error
    try:
        values: list[Any] = unpack(value) or []
    except ValueError as cause:
        values = [_first_result(done, value)]
        done = {**done, "values_error": f"cannot convert the results: {cause}"}

    all_values = partial(_all_values, done, values)
    return EngineRun(
        values[0] if values else None,
        done.get("stdout", b""),
        done.get("stderr", b""),
        _usage(done),
        None if len(values) == 1 and "values_error" not in done else all_values,
    )


def _first_result(done: Message, results: bytes) -> Any:
    try:
        return unpack_first(results)
    except ValueError as cause:
        raise _unconvertible(done, f"cannot convert the result: {cause}") from None


def _all_values(done: Message, values: list[Any]) -> list[Any]:
    if "values_error" in done:
        raise _unconvertible(done, done["values_error"])
    return values


def _usage(done: Message) -> EngineUsage:
    if "usage" not in done:
        return EngineUsage(0, outcome="error" if "error" in done else "ok")
    usage = done["usage"]
    return EngineUsage(
        usage["fuel"],
        usage["instructions"],
        usage["peak_memory_bytes"],
        usage["outcome"],
        usage["wall_ms"],
        usage["output_bytes"],
        usage["disk_bytes"],
        usage["host_calls"],
        usage["limits"],
    )


def _unconvertible(done: Message, message: str) -> LuaError:
    return _error(done, {"kind": "conversion", "message": message})


def _error(done: Message, fault: Message) -> LuaError:
    kind = _CLASSES.get(fault["kind"], SandboxError)
    # Some of these classes word their own message, and here the worker has worded it.
    error = kind.__new__(kind)
    error.args = (fault["message"],)
    error.kind, error.traceback = fault["kind"], fault.get("traceback", "")
    error.file, error.line = fault.get("file"), fault.get("line")
    error.stdout, error.stderr = done.get("stdout", b""), done.get("stderr", b"")
    error.usage = _usage(done)
    if isinstance(error, ExitError):
        error.code = fault["code"]
    return error
