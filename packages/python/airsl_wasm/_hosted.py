"""What the engines and plugins share, whether they block or are awaited."""

import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypedDict, TypeVar

from ._values import pack
from ._worker import NO_REQUEST, Deliver, Message, Worker, dropped, new_id
from .account import FuelAccount
from .host_call import serving
from .report import AuditRecord

StrPath = str | os.PathLike[str]
PolicySource = StrPath | Mapping[str, Any]
Lifetime = Literal["stateful", "isolated"]
Answer = TypeVar("Answer")


class Options(TypedDict, total=False):
    """The settings of an engine or a plugin, besides its policy."""

    tenant: str | None
    """Supplies `$TENANT`. With `policy_dir`, the policy is that directory's `TENANT.toml`."""
    policy_dir: StrPath | None
    """The directory of tenants' policies. Its `ceiling.toml` applies."""
    ceiling: StrPath | None
    """A policy file that the policy may not exceed."""
    variables: Mapping[str, StrPath] | None
    """Supplies `$NAME` to policy files and manifests."""
    functions: Mapping[str, Callable[..., Any]] | None
    """Named `module.function`: `"shop.price"` gives `airsstack.shop.price`."""
    events: Sequence[str] | None
    """The events that scripts may handle with `ext.on`."""
    libraries: Sequence[StrPath] | None
    """Directories for `require`."""
    account: FuelAccount | None
    """Pays for every call."""
    keep_nulls: bool
    """Whether `None` arrives as `json.null`."""
    on_output: Callable[[Literal["stdout", "stderr"], bytes], object] | None
    """Gets output as it is written. If it raises, the call is stopped."""
    audit: Callable[[AuditRecord], object] | None
    """Gets each use of authority. If it raises, the call is stopped."""
    record: bool
    """Whether to keep what `save_recording` needs."""


_KEPT_HERE = ("functions", "account", "on_output", "audit")


class Hosted(Generic[Answer]):
    """An engine or a plugin in the worker, which answers each request with an `Answer`."""

    def __init__(self, policy: PolicySource | None, options: Options) -> None:
        _check(policy, options)
        self._functions = dict(options.get("functions") or {})
        self._account = options.get("account")
        self._on_output = options.get("on_output")
        self._audit = options.get("audit")
        self._handle = new_id()
        sent = {name: value for name, value in options.items() if name not in _KEPT_HERE}
        self._settings: Message = {
            **{name: _plain(value) for name, value in sent.items() if value is not None},
            "type": "open",
            "handle": self._handle,
            "cwd": os.getcwd(),
            "policy": _plain(policy),
            "functions": list(self._functions),
            "output": self._on_output is not None,
            "audit": self._audit is not None,
        }
        self._worker: Worker | None = None
        """The worker in which it is open."""
        weakref.finalize(self, dropped.append, self._handle)

    def eval(
        self,
        source: str | bytes,
        *,
        name: str = "script",
        args: Sequence[str] = (),
        stdin: str | bytes = b"",
    ) -> Answer:
        """Runs a script and gives its first result."""
        return self._script("eval", source, name, args, stdin)

    def execute(
        self,
        source: str | bytes,
        *,
        name: str = "script",
        args: Sequence[str] = (),
        stdin: str | bytes = b"",
    ) -> Answer:
        """Runs a script and discards what it returns."""
        return self._script("execute", source, name, args, stdin)

    def load(
        self,
        source: str | bytes,
        *,
        name: str = "script",
        args: Sequence[str] = (),
        stdin: str | bytes = b"",
    ) -> Answer:
        """Runs a script and keeps the table it returns for `call`. Gives its functions' names."""
        return self._script("load", source, name, args, stdin)

    def call(self, name: str, *args: Any) -> Answer:
        """Calls a function that was loaded, or a global one, and gives its first result."""
        return self._perform({"type": "call", "handle": self._handle, "name": name}, pack(args))

    def dispatch(self, event: str, payload: Any = None) -> Answer:
        """Calls the `ext.on` handler of one of `events`. With no handler the result is `None`."""
        message = {"type": "dispatch", "handle": self._handle, "name": event}
        return self._perform(message, pack(payload))

    def save_recording(self, path: StrPath) -> Answer:
        """Writes the calls so far to a file for `airsl-wasm replay`. It needs `record=True`."""
        message = {"type": "save", "handle": self._handle, "path": os.path.abspath(path)}
        return self._perform(message, b"")

    def _perform(self, message: Message, value: bytes) -> Answer:
        raise NotImplementedError

    def _script(
        self, kind: str, source: str | bytes, name: str, args: Sequence[str], stdin: str | bytes
    ) -> Answer:
        script = {"source": _text("source", source), "name": name, "stdin": _text("stdin", stdin)}
        if isinstance(args, str) or not all(isinstance(arg, str) for arg in args):
            raise TypeError("args must be a sequence of strings")
        message = {"type": kind, "handle": self._handle, "args": list(args), **script}
        return self._perform(message, b"")

    def _close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            worker.send(NO_REQUEST, {"type": "close", "handle": self._handle})

    def _opening(self, worker: Worker, settings: Message) -> Message:
        account = self._account._join(worker) if self._account is not None else None
        return {**settings, "account": account}

    def _reloading(self, source: str | bytes | None) -> Message:
        """The settings of a plugin's next version."""
        code = self._settings["plugin"]
        if source is None:
            return self._settings
        if "extension" in code:
            raise TypeError("an extension is reloaded from its directory, and takes no source")
        return {**self._settings, "plugin": {**code, "source": _text("source", source)}}

    def _begin(
        self, worker: Worker, request: int, message: Message, value: bytes, deliver: Deliver
    ) -> None:
        if (caller := serving.get()) is not None and message["type"] != "save":
            message["parent"] = caller.request
        bill = self._account._bill if self._account is not None else None
        worker.begin(request, message, value, deliver, bill)

    def _observe(self, message: Message) -> None:
        if message["type"] == "output" and self._on_output is not None:
            self._on_output(message["stream"], message["bytes"])
        elif message["type"] == "audit" and self._audit is not None:
            time = datetime.fromtimestamp(message["time_ms"] / 1000, UTC)
            self._audit(
                AuditRecord(time, message["operation"], message["target"], message["allowed"])
            )


def plugin_code(
    source: str | bytes | None, extension: StrPath | None, name: str, lifetime: Lifetime
) -> Message:
    if lifetime not in ("stateful", "isolated"):
        raise ValueError(f'lifetime must be "stateful" or "isolated", not {lifetime!r}')
    if source is not None and extension is None:
        return {"source": _text("source", source), "name": name, "lifetime": lifetime}
    if extension is not None and source is None:
        return {"extension": os.fspath(extension), "lifetime": lifetime}
    raise TypeError("a plugin needs either a source or an extension's directory")


def _check(policy: PolicySource | None, options: Options) -> None:
    if not isinstance(policy, str | os.PathLike | Mapping | None):
        raise TypeError(
            "policy must be a preset's name, a path, or a mapping shaped like a policy file, "
            f"not a {type(policy).__name__}"
        )
    for name in options.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"unknown option `{name}`; the options are policy, {known}")
    if not isinstance(options.get("account"), FuelAccount | None):
        raise TypeError("account must be a FuelAccount")
    for name, function in (options.get("functions") or {}).items():
        if not callable(function):
            raise TypeError(f"the host function `{name}` is not callable")


def _text(name: str, value: str | bytes) -> str | bytes:
    if not isinstance(value, str | bytes):
        raise TypeError(f"{name} must be str or bytes, not {type(value).__name__}")
    return value


def _plain(value: Any) -> Any:
    """A copy with paths as text, so that a new worker gets the settings as they were given."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    return value
