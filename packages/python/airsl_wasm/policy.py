"""What a script may reach, and how much it may use."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

Language = Literal["minimal", "restricted", "full"]
Feature = Literal["debug", "search_path", "standalone", "lfs", "cjson"]

# A negative or oversized number would wrap around on its way to wasmtime.
_LARGEST_LIMIT = 2**55
_LONGEST_TIMEOUT = 1e9


@dataclass(frozen=True)
class Directory:
    """A directory for `fs`, `io` and `require`. Scripts find it `at` its absolute path."""

    path: str | os.PathLike[str]
    at: str | None = None
    writable: bool = False

    @property
    def seen_at(self) -> str:
        return self.at or os.path.abspath(self.path)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The defaults are those of `CONFINED`. A limit of `None` is no limit."""

    language: Language = "restricted"
    features: Sequence[Feature] = ()
    """Parts of standard Lua. With "debug", rely on fuel and not on the instruction limit."""
    memory_limit: int | None = 64 << 20
    """Bytes of Lua heap. The whole instance may take three times this, plus 64 MiB."""
    instruction_limit: int | None = 100_000_000
    """Lua instructions in one run."""
    fuel: int | Literal["auto"] | None = "auto"
    """All work in one run. "auto" is 200 for each instruction, and at least 2,000,000,000."""
    output_limit: int | None = 1 << 20
    """Bytes of stdout and stderr in one run."""
    env: Mapping[str, str] = field(default_factory=dict)
    """All the variables that scripts see."""
    directories: Sequence[Directory] = ()
    timeout: float | None = None
    """Seconds for one run. A host function or a file call that is under way finishes first."""

    def __post_init__(self) -> None:
        if self.language not in get_args(Language):
            raise ValueError(f"language must be one of {', '.join(get_args(Language))}")
        if not set(self.features) <= set(get_args(Feature)):
            raise ValueError(f"features must be a list of {', '.join(get_args(Feature))}")
        for name in ("memory_limit", "instruction_limit", "fuel", "output_limit"):
            limit = getattr(self, name)
            if limit is None or (name, limit) == ("fuel", "auto"):
                continue
            if type(limit) is not int or not 0 < limit <= _LARGEST_LIMIT:
                raise ValueError(f"{name} must be a whole number from 1 to 2**55, or None")
        if self.timeout is not None and not (
            type(self.timeout) in (int, float) and 0 < self.timeout <= _LONGEST_TIMEOUT
        ):
            raise ValueError("timeout must be above 0 and at most 1e9 seconds, or None")

    @property
    def fuel_limit(self) -> int | None:
        """`fuel`, with "auto" worked out."""
        if self.fuel != "auto":
            return self.fuel
        if self.instruction_limit is None:
            return None
        return max(200 * self.instruction_limit, 2_000_000_000)


PURE = Policy(language="minimal", memory_limit=16 << 20, instruction_limit=10_000_000)
CONFINED = Policy()
STANDARD = Policy(language="full", features=get_args(Feature))
TRUSTED = Policy(language="full", memory_limit=None, instruction_limit=None)
