"""Run untrusted Lua 5.4 in WebAssembly, with fuel and memory limits."""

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
from .policy import CONFINED, PURE, TRUSTED, Directory, Policy
from .run import Run, Usage
from .sandbox import Sandbox

__all__ = [
    "CONFINED",
    "PURE",
    "TRUSTED",
    "ConversionError",
    "DeniedError",
    "Directory",
    "ExitError",
    "LimitError",
    "LuaError",
    "LuaRuntimeError",
    "LuaSyntaxError",
    "Policy",
    "Run",
    "Sandbox",
    "SandboxError",
    "Usage",
]
