"""The failures that engines and plugins have, besides those of a `Sandbox`."""

from .errors import LuaError


class ConfigError(LuaError, ValueError):
    """A setting, an extension or a recording's path was refused."""

    kind = "config"


class PolicyError(ConfigError):
    """A policy or a manifest is invalid, or exceeds its ceiling."""

    kind = "policy"


class WorkerError(LuaError):
    """The worker could not be started, or died. The next call starts another."""

    kind = "worker"
