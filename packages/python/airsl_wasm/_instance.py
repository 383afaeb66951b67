"""One instance of the component, in a wasmtime store of its own."""

import contextlib
import functools
import os
from collections.abc import Callable, Mapping
from importlib.resources import files
from types import SimpleNamespace
from typing import Any

import msgpack
from wasmtime import Config, Engine, Store, WasiConfig, WasmtimeError
from wasmtime.component import Component, Linker, Variant

from ._streams import Streams
from .policy import Policy

Functions = Mapping[str, Callable[..., Any]]

UNLIMITED_FUEL = 2**63 - 1


def record(**fields: Any) -> SimpleNamespace:
    """A WIT record, whose field names have dashes."""
    return SimpleNamespace(**{name.replace("_", "-"): value for name, value in fields.items()})


def decode(data: bytes) -> Any:
    return msgpack.unpackb(data, strict_map_key=False) if data else None


@functools.cache
def _compile() -> tuple[Engine, Component]:
    wasm = files(__package__).joinpath("portable.wasm").read_bytes()
    config = Config()
    config.consume_fuel = True
    config.max_wasm_stack = 1 << 20
    # With no usable cache directory, every process compiles.
    with contextlib.suppress(WasmtimeError):
        config.cache = True
    engine = Engine(config)
    return engine, Component(engine, wasm)


class _Embedder:
    """Serves `embedder.call`. It must not refer to the store, or neither would ever be freed."""

    def __init__(self, functions: Functions) -> None:
        self._functions = functions
        self.interruption: BaseException | None = None

    def __call__(self, _store: object, name: str, args: bytes) -> bytes | str:
        try:
            return bytes(msgpack.packb(self._functions[name](*decode(args))))
        except Exception as error:
            return (str(error) or type(error).__name__).encode(errors="replace").decode()
        except BaseException as interruption:
            # Such as KeyboardInterrupt, which cannot pass through wasmtime's frames itself.
            self.interruption = interruption
            raise WasmtimeError("interrupted") from None


class Instance:
    def __init__(self, policy: Policy, functions: Functions, streams: Streams) -> None:
        engine, component = _compile()
        self.store = Store(engine)
        self.store.set_fuel(UNLIMITED_FUEL)
        self.store.set_wasi(_wasi(policy))
        if policy.memory_limit is not None:
            self.store.set_limits(memory_size=3 * policy.memory_limit + (64 << 20))

        self._embedder = _Embedder(functions)
        linker = Linker(engine)
        linker.add_wasip2()
        streams.add_to(linker)
        with linker.root() as root, root.add_instance("airsl:wasm/embedder@0.1.0") as embedder:
            embedder.add_func("call", self._embedder)
        self._instance = linker.instantiate(self.store, component)

        refusal = self._call("configure", _settings(policy, functions))
        if refusal is not None:
            raise ValueError(refusal)

    def run(self, request: Variant, instructions: int | None) -> Any:
        try:
            return self._call("run", request, instructions)
        except WasmtimeError:
            if self._embedder.interruption is not None:
                raise self._embedder.interruption from None
            raise

    def _call(self, name: str, *args: Any) -> Any:
        sandbox = self._instance.get_export_index(self.store, "airsl:wasm/sandbox@0.1.0")
        index = self._instance.get_export_index(self.store, name, sandbox)
        function = self._instance.get_func(self.store, index) if index else None
        assert function is not None, "the component is the one that this package was built with"
        result = function(self.store, *args)
        function.post_return(self.store)
        return result


def _wasi(policy: Policy) -> WasiConfig:
    wasi = WasiConfig()
    wasi.env = policy.env.items()
    for directory in policy.directories:
        try:
            wasi.preopen_dir(os.fspath(directory.path), directory.seen_at, directory.writable)
        except WasmtimeError:
            raise OSError(f"cannot open the directory `{directory.path}`") from None
    return wasi


def _settings(policy: Policy, functions: Functions) -> SimpleNamespace:
    return record(
        language=policy.language,
        root_table="airsstack",
        memory_limit=policy.memory_limit,
        instruction_limit=policy.instruction_limit,
        grants=record(
            read=[directory.seen_at for directory in policy.directories],
            write=[directory.seen_at for directory in policy.directories if directory.writable],
            env=list(policy.env),
            run=[],
            unrestricted=False,
        ),
        events=[],
        functions=list(functions),
        profile=False,
    )
