"""What a run gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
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
    _all_values: Callable[[], list[Any]] | None = field(default=None, repr=False, compare=False)
    """Missing where `value` is the only result."""

    @cached_property
    def values(self) -> list[Any]:
        """Every result. Raises `ConversionError` if one after the first has no Python form."""
        return [self.value] if self._all_values is None else self._all_values()
