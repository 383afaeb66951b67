"""What the engines and plugins share, whether they block or are awaited."""

import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypeVar

from ._options import Options, PolicySource, StrPath, check, plain, plain_policy
from ._values import pack
from ._worker import NO_REQUEST, Deliver, Frame, Message, Worker, dropped, new_id
from .engine_errors import ConfigError, WorkerError
from .errors import SandboxError
from .host_call import is_awaited_by, serving
from .report import AuditRecord

Lifetime = Literal["stateful", "isolated"]
Answer = TypeVar("Answer")


_KEPT_HERE = ("functions", "account", "on_output", "audit")
_NO_PAYLOAD: dict[str, Any] = {}


@dataclass
class Life:
    """The time from one `close` to the next. What ends late changes only the life it began in."""

    worker: Worker | None = None
    """The worker in which it is open."""
    asked: Worker | None = None
    """The worker that was last asked to open it, and may still be doing so."""
    opening: int | None = None
    """That request, until it ends."""


class Hosted(Generic[Answer]):
    """An engine or a plugin in the worker, which answers each request with an `Answer`."""

    def __init__(self, policy: PolicySource | None, options: Options) -> None:
        check(policy, options)
        self._functions = dict(options.get("functions") or {})
        self._account = options.get("account")
        self._on_output = options.get("on_output")
        self._audit = options.get("audit")
        self._handle = new_id()
        sent = {name: value for name, value in options.items() if name not in _KEPT_HERE}
        self._settings: Message = {
            **{name: plain(value) for name, value in sent.items() if value is not None},
            "type": "open",
            "handle": self._handle,
            "cwd": os.getcwd(),
            "policy": plain_policy(policy),
            "ceiling": plain_policy(options.get("ceiling")),
            "functions": list(self._functions),
            "output": self._on_output is not None,
            "audit": self._audit is not None,
        }
        self._life = Life()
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

    def dispatch(self, event: str, payload: Any = _NO_PAYLOAD) -> Answer:
        """Calls the `ext.on` handler of one of `events`. With no handler the result is `None`.

        The payload is JSON, so `None` arrives as `json.null`. The default is an empty table.
        """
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
        life, self._life = self._life, Life()
        if life.asked is not None:
            life.asked.send(NO_REQUEST, {"type": "close", "handle": self._handle})

    def _check_not_closed(self, life: Life) -> None:
        """A call that was waiting for an opening when `close` came is stopped like the others."""
        if life is not self._life:
            raise _refusal("cancelled", "the call was cancelled")

    def _check_not_own_load(self) -> None:
        """A load's host function cannot wait for that load. The worker would never hear of it."""
        if is_awaited_by(self._life.opening):
            reason = "the engine is already running the script that made this call"
            raise _refusal("reentry", reason)

    def _check_can_start_afresh(self, message: Message) -> None:
        """To open it for a `save` would write an empty recording."""
        if message["type"] != "save":
            return
        if self._life.worker is None:
            raise ConfigError("it is not open, so it has no recording; save before closing it")
        raise WorkerError("the recording was lost with the worker that held it")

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
        if message["type"] == "open":
            self._begin_opening(worker, request, message, deliver)
        else:
            self._send(worker, request, message, value, deliver)

    def _begin_opening(
        self, worker: Worker, request: int, settings: Message, deliver: Deliver
    ) -> None:
        life = self._life

        def commit(frame: Frame) -> None:
            if frame[0]["type"] == "done":
                if life.opening == request:
                    life.opening = None
                # The worker has switched, even if the caller has stopped waiting.
                if "error" not in frame[0]:
                    life.worker, self._settings = worker, settings
            deliver(frame)

        life.asked, life.opening = worker, request
        account = self._account._join(worker) if self._account is not None else None
        self._send(worker, request, {**settings, "account": account}, b"", commit)
        if life is not self._life:
            worker.cancel(request)

    def _send(
        self, worker: Worker, request: int, message: Message, value: bytes, deliver: Deliver
    ) -> None:
        # What a host function leaves running keeps its context.
        caller = serving.get()
        if caller is not None and not caller.is_answered and message["type"] != "save":
            message = {**message, "parent": caller.request}
        bill = self._account._bill if self._account is not None else None
        worker.begin(request, message, value, deliver, bill)

    def _observe(self, message: Message) -> object:
        """Gives what the callback returns, which may have to be awaited."""
        if message["type"] == "output" and self._on_output is not None:
            return self._on_output(message["stream"], message["bytes"])
        if message["type"] == "audit" and self._audit is not None:
            time = datetime.fromtimestamp(message["time_ms"] / 1000, UTC)
            return self._audit(
                AuditRecord(time, message["operation"], message["target"], message["allowed"])
            )
        return None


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


def _refusal(kind: str, message: str) -> SandboxError:
    error = SandboxError(message)
    error.kind = kind
    return error


def _text(name: str, value: str | bytes) -> str | bytes:
    if not isinstance(value, str | bytes):
        raise TypeError(f"{name} must be str or bytes, not {type(value).__name__}")
    return value
