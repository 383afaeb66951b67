"""One Lua state."""

import threading
from collections.abc import Sequence
from typing import Any, Self

import msgpack
from wasmtime import ExitTrap, WasmtimeError
from wasmtime.component import Variant

from ._instance import UNLIMITED_FUEL, Functions, Instance, decode, record
from ._streams import Streams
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
    """

    def __init__(self, policy: Policy = CONFINED, *, functions: Functions | None = None) -> None:
        self._policy = policy
        self._functions = dict(functions or {})
        self._streams = Streams(policy.output_limit)
        self._turn = threading.RLock()
        self._running = False
        self._instance: Instance | None = self._start()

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
        return self._take_turn(Variant("call", record(name=name, args=msgpack.packb(args))))

    def close(self) -> None:
        """Lets go of the state's memory and open files. A later run starts afresh."""
        with self._turn:
            self._instance = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> Instance:
        return Instance(self._policy, self._functions, self._streams)

    def _script(self, tag: str, source: str | bytes, name: str, args: Sequence[str]) -> Run:
        chunk = record(
            name=name,
            source=source.encode() if isinstance(source, str) else source,
            args=list(args),
            can_require=self._policy.language != "minimal" and bool(self._policy.directories),
        )
        return self._take_turn(Variant(tag, chunk))

    def _take_turn(self, request: Variant) -> Run:
        with self._turn:
            if self._running:
                raise RuntimeError("the sandbox is already running the script that made this call")
            self._running = True
            try:
                result, usage = self._perform(request)
            finally:
                self._running = False
                stdout, stderr = self._streams.take()
        if isinstance(result, LuaError):
            result.stdout, result.stderr, result.usage = stdout, stderr, usage
            raise result
        return Run(result, stdout, stderr, usage)

    def _perform(self, request: Variant) -> tuple[Any, Usage]:
        """Gives the value or a `LuaError`. The instance is kept only if it can go on."""
        instance, self._instance = self._instance or self._start(), None
        fuel = self._policy.fuel_limit or UNLIMITED_FUEL
        instance.store.set_fuel(fuel)
        try:
            outcome = instance.run(request, self._policy.instruction_limit)
        except WasmtimeError as trap:
            left = instance.store.get_fuel()
            result, usage = self._explain(trap, left), Usage(fuel - left)
        else:
            burnt = fuel - instance.store.get_fuel()
            result = self._interpret(outcome.ending)
            usage = Usage(burnt, outcome.instructions, getattr(outcome, "peak-memory"))
            if outcome.ending.tag not in ("out-of-instructions", "exited"):
                self._instance = instance
        return result, usage

    def _explain(self, trap: WasmtimeError, fuel_left: int) -> LuaError:
        if isinstance(trap, ExitTrap):
            return self._out_of_memory("")
        if self._streams.overflowed:
            return LimitError("output", self._policy.output_limit)
        if fuel_left == 0:
            return LimitError("fuel", self._policy.fuel_limit)
        return SandboxError(f"the sandbox failed: {trap}")

    def _out_of_memory(self, traceback: str) -> LuaError:
        return LimitError("memory", self._policy.memory_limit or 2**32, traceback)

    def _interpret(self, ending: Any) -> Any:
        match ending.tag:
            case "returned":
                try:
                    return decode(ending.payload)
                except ValueError as cause:
                    return ConversionError(f"cannot convert the result: {cause!r}")
            case "out-of-instructions":
                return LimitError("instructions", self._policy.instruction_limit, ending.payload)
            case "out-of-memory":
                return self._out_of_memory(ending.payload)
            case "exited":
                return ExitError(ending.payload)
            case tag:
                return _SCRIPT_ERRORS[tag](ending.payload.message, ending.payload.traceback)
