"""One Lua state."""

import contextlib
import functools
import threading
import time
import weakref
from collections.abc import Sequence
from typing import Any, Self

from wasmtime import ExitTrap, WasmtimeError
from wasmtime.component import Variant

from . import _fork
from ._bulk import Functions
from ._instance import UNLIMITED_FUEL, Instance, Report, record
from ._streams import Streams
from ._values import pack, unpack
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
from .policy import CONFINED, Policy
from .run import Run, Usage

_SCRIPT_ERRORS: dict[str, type[LuaError]] = {
    "syntax-error": LuaSyntaxError,
    "runtime-error": LuaRuntimeError,
    "denied": DeniedError,
}


class Sandbox:
    """Globals last from run to run, until a run is stopped or exits. Threads take turns.

    `functions` are named `module.function`: `"shop.price"` gives `airsstack.shop.price`.
    With `keep_nulls`, `None` arrives in Lua as `json.null`, so that a `dict` keeps such keys.
    """

    def __init__(
        self,
        policy: Policy = CONFINED,
        *,
        functions: Functions | None = None,
        keep_nulls: bool = False,
    ) -> None:
        self._policy = policy
        self._functions = dict(functions or {})
        self._options = ["keep-nulls"] if keep_nulls else []
        self._options += [feature.replace("_", "-") for feature in policy.features]
        self._streams = Streams(policy.output_limit)
        self._turn = threading.RLock()
        self._running = False
        self._instance: Instance | None = self._start()
        _SANDBOXES.add(self)

    def eval(self, source: str | bytes, *, name: str = "script", args: Sequence[str] = ()) -> Run:
        """Runs a script and gives its first result."""
        return self._script("eval", source, name, args)

    def execute(
        self, source: str | bytes, *, name: str = "script", args: Sequence[str] = ()
    ) -> Run:
        """Runs a script and discards what it returns."""
        return self._script("execute", source, name, args)

    def load(self, source: str | bytes, *, name: str = "script", args: Sequence[str] = ()) -> Run:
        """Runs a script and keeps the table it returns for `call`. Gives its functions' names."""
        return self._script("load", source, name, args)

    def call(self, name: str, *args: Any) -> Run:
        """Calls a function that `load` kept, or a global one, and gives its first result."""
        return self._take_turn(Variant("call", record(name=name, args=b"")), pack(args))

    def close(self) -> None:
        """Lets go of the state's memory and open files. A later run starts afresh."""
        with self._turn:
            self._instance = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> Instance:
        return Instance(self._policy, self._functions, self._options, self._streams)

    def _recover_from_fork(self) -> None:
        """A run on another thread does not go on in the child, and would keep its turn for ever."""
        if self._turn.acquire(blocking=False):
            self._turn.release()
        else:
            self._turn, self._running, self._instance = threading.RLock(), False, None
            self._streams.take()

    def _script(self, tag: str, source: str | bytes, name: str, args: Sequence[str]) -> Run:
        chunk = record(
            name=name,
            source=b"",
            args=list(args),
            can_require=self._policy.language != "minimal" and bool(self._policy.directories),
        )
        return self._take_turn(
            Variant(tag, chunk), source.encode() if isinstance(source, str) else source
        )

    def _take_turn(self, request: Variant, data: bytes) -> Run:
        with self._turn:
            if self._running:
                raise RuntimeError("the sandbox is already running the script that made this call")
            self._running = True
            try:
                ended, usage = self._perform(request, data)
            finally:
                self._running = False
                stdout, stderr = self._streams.take()
        if isinstance(ended, LuaError):
            ended.stdout, ended.stderr, ended.usage = stdout, stderr, usage
            raise ended
        return _conclude(ended, Run(None, stdout, stderr, usage))

    def _perform(self, request: Variant, data: bytes) -> tuple[Report | LuaError, Usage]:
        """The instance is kept only if it can go on."""
        instance, self._instance = self._instance or self._start(), None
        fuel = self._policy.fuel_limit or UNLIMITED_FUEL
        instance.store.set_fuel(fuel)
        started = time.monotonic()
        try:
            report = instance.run(request, data)
        except WasmtimeError as trap:
            left = instance.store.get_fuel()
            return self._explain(trap, left, time.monotonic() - started), Usage(fuel - left)
        burnt, summary = fuel - instance.store.get_fuel(), report.summary
        if summary["ending"] not in ("out-of-instructions", "exited"):
            self._instance = instance
        usage = Usage(burnt, summary["instructions"], summary["peak-memory"])
        return self._interpret(report), usage

    def _explain(self, trap: WasmtimeError, fuel_left: int, seconds: float) -> LuaError:
        if isinstance(trap, ExitTrap):
            return self._out_of_memory("")
        if self._streams.overflowed:
            return LimitError("output", self._policy.output_limit)
        if fuel_left == 0:
            return LimitError("fuel", self._policy.fuel_limit)
        if self._policy.timeout is not None and seconds >= self._policy.timeout:
            return LimitError("timeout", self._policy.timeout)
        return SandboxError(f"the sandbox failed: {trap}")

    def _out_of_memory(self, traceback: str) -> LuaError:
        return LimitError("memory", self._policy.memory_limit or 2**32, traceback)

    def _interpret(self, report: Report) -> Report | LuaError:
        summary, traceback = report.summary, report.summary.get("traceback", "")
        match summary["ending"]:
            case "returned":
                return report
            case "out-of-instructions":
                return LimitError("instructions", self._policy.instruction_limit, traceback)
            case "out-of-memory":
                return self._out_of_memory(traceback)
            case "exited":
                return ExitError(summary["code"])
            case tag:
                error = _SCRIPT_ERRORS[tag](summary["message"], traceback)
                # The message shows a table that no `dict` can hold.
                with contextlib.suppress(ValueError):
                    error.value = unpack(report.raised)
                return error


def _conclude(report: Report, run: Run) -> Run:
    """Gives `run` the report's results."""
    value, further = _convert(report.answer, "the result", run), report.further_results
    if report.summary["result-count"] == 1:
        return Run(value, run.stdout, run.stderr, run.usage)
    all_values = functools.partial(_all_values, value, further, run) if further else list
    return Run(value, run.stdout, run.stderr, run.usage, all_values)


def _all_values(first: Any, further: bytes | str, run: Run) -> list[Any]:
    return [first, *_convert(further, "the results after the first", run)]


def _convert(encoded: bytes | str, subject: str, run: Run) -> Any:
    """Text is the guest's reason why there are no bytes."""
    try:
        if isinstance(encoded, str):
            raise ValueError(encoded)
        return unpack(encoded)
    except ValueError as cause:
        error = ConversionError(f"cannot convert {subject}: {str(cause) or repr(cause)}")
        error.stdout, error.stderr, error.usage = run.stdout, run.stderr, run.usage
        raise error from None


def _recover_all_from_fork() -> None:
    for sandbox in _SANDBOXES:
        sandbox._recover_from_fork()


_SANDBOXES: weakref.WeakSet[Sandbox] = weakref.WeakSet()
_fork.call_in_each_child(_recover_all_from_fork)
