"""What a run gives."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Usage:
    fuel: int
    instructions: int | None = None
    """Unknown, like `peak_memory`, when the run ended in a trap."""
    peak_memory: int | None = None
    """The largest size of the Lua heap, in bytes."""


@dataclass(frozen=True)
class Run:
    value: Any
    """`None`, `bool`, `int`, `float`, `str`, `bytes` (if not UTF-8), `list` or `dict`."""
    stdout: bytes
    stderr: bytes
    usage: Usage
