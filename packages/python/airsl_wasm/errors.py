"""The ways that a run can fail."""

import re
from typing import Any, Literal

from .run import Usage

_POSITION = re.compile(r"^\s*(.+?):(\d+): ", re.MULTILINE)


class LuaError(Exception):
    """A run that did not return. It carries what the script wrote before."""

    kind: str
    stdout = b""
    stderr = b""
    usage = Usage(fuel=0)
    value: Any = None
    """The table, number or boolean that the script gave to `error`."""

    def __init__(self, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.traceback = traceback
        frames = list(_POSITION.finditer(message if self.kind == "syntax" else traceback))
        # `error(message, 2)` blames a caller, and the message then starts with that frame.
        blamed = (frame for frame in frames if message.startswith(frame[0].lstrip()))
        position = next(blamed, frames[0] if frames else None)
        self.file = position[1] if position else None
        self.line = int(position[2]) if position else None

    def __reduce__(self) -> tuple[Any, ...]:
        # By default the class is called with the message, which not every one of them takes.
        return _blank, (type(self),), {**vars(self), "args": self.args}


def _blank(kind: type[LuaError]) -> LuaError:
    return kind.__new__(kind)


class LuaSyntaxError(LuaError):
    kind = "syntax"


class LuaRuntimeError(LuaError):
    kind = "runtime"


class DeniedError(LuaError):
    """The script did not catch a refusal."""

    kind = "denied"


class ConversionError(LuaError):
    """The script's result has no Python form."""

    kind = "conversion"


class SandboxError(LuaError):
    """The component trapped."""

    kind = "sandbox"


class ExitError(LuaError):
    """The script called `proc.exit` or `os.exit`."""

    kind = "exit"

    def __init__(self, code: int) -> None:
        super().__init__(f"the script exited with code {code}")
        self.code = code


_LIMITS = {
    "instructions": "instruction limit of {}",
    "fuel": "fuel limit of {}",
    "memory": "memory limit of {} bytes",
    "output": "output limit of {} bytes",
    "timeout": "time limit of {} s",
}


class LimitError(LuaError):
    """`kind` names the limit."""

    def __init__(
        self,
        kind: Literal["instructions", "fuel", "memory", "output", "timeout"],
        limit: float | None,
        traceback: str = "",
    ) -> None:
        self.kind = kind
        super().__init__(f"the script exceeded its {_LIMITS[kind].format(limit)}", traceback)
