"""Run untrusted Lua 5.4 in WebAssembly, with fuel and memory limits."""

from .account import FuelAccount
from .async_engine import AsyncEngine, AsyncPlugin
from .engine import Engine, Plugin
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
from .host_call import charge
from .policy import CONFINED, PURE, STANDARD, TRUSTED, Directory, Policy
from .report import AuditRecord, EngineRun, EngineUsage
from .run import Run, Usage
from .sandbox import Sandbox

__all__ = [
    "CONFINED",
    "PURE",
    "STANDARD",
    "TRUSTED",
    "AsyncEngine",
    "AsyncPlugin",
    "AuditRecord",
    "ConfigError",
    "ConversionError",
    "DeniedError",
    "Directory",
    "Engine",
    "EngineRun",
    "EngineUsage",
    "ExitError",
    "FuelAccount",
    "LimitError",
    "LuaError",
    "LuaRuntimeError",
    "LuaSyntaxError",
    "Plugin",
    "Policy",
    "PolicyError",
    "Run",
    "Sandbox",
    "SandboxError",
    "Usage",
    "WorkerError",
    "charge",
]
