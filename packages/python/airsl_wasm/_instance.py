"""One instance of the component, in a wasmtime store of its own."""

import contextlib
import functools
import itertools
import json
import os
from dataclasses import dataclass
from importlib.resources import files
from types import SimpleNamespace
from typing import Any

from wasmtime import Config, Engine, Store, WasiConfig, WasmtimeError
from wasmtime.component import Component, Func, Linker, Variant

from . import _fork
from ._bulk import Embedder, Functions, from_piece, to_pieces
from ._clock import NO_DEADLINE, Clock
from ._streams import Streams
from .policy import Policy

UNLIMITED_FUEL = 2**63 - 1


def record(**fields: Any) -> SimpleNamespace:
    """A WIT record, whose field names have dashes."""
    return SimpleNamespace(**{name.replace("_", "-"): value for name, value in fields.items()})


@functools.cache
def _compile(timed: bool) -> tuple[Engine, Component, Clock]:
    """Checking the time slows a script down, so only those with a timeout do it."""
    wasm = files(__package__).joinpath("portable.wasm").read_bytes()
    config = Config()
    config.consume_fuel = True
    config.epoch_interruption = timed
    config.max_wasm_stack = 1 << 20
    # A child would wait for the compiler threads of its parent.
    config.parallel_compilation = not _fork.is_forked()
    # With no usable cache directory, every process compiles.
    with contextlib.suppress(WasmtimeError):
        config.cache = True
    engine = Engine(config)
    return engine, Component(engine, wasm), Clock(engine)


@dataclass(frozen=True)
class Report:
    """What `bulk.run` gives."""

    summary: dict[str, Any]
    answer: bytes
    further_results: bytes | str
    """Or why they are not data."""
    raised: bytes


class Instance:
    def __init__(
        self, policy: Policy, functions: Functions, options: list[str], streams: Streams
    ) -> None:
        engine, component, self._clock = _compile(policy.timeout is not None)
        self._policy = policy
        self.store = Store(engine)
        self.store.set_fuel(UNLIMITED_FUEL)
        self.store.set_epoch_deadline(NO_DEADLINE)
        self.store.set_wasi(_wasi(policy))
        if policy.memory_limit is not None:
            self.store.set_limits(memory_size=3 * policy.memory_limit + (64 << 20))

        self._embedder = Embedder(functions)
        linker = Linker(engine)
        linker.add_wasip2()
        streams.add_to(linker)
        with linker.root() as root, root.add_instance("airsl:wasm/embedder@0.1.0") as embedder:
            embedder.add_func("call", self._embedder)
        self._instance = linker.instantiate(self.store, component)
        self._give, self._run, self._take = (
            self._export("bulk", name) for name in ("give", "run", "take")
        )

        configure = self._export("extended", "configure")
        refusal = self._call(configure, _settings(policy, functions), options)
        if refusal is not None:
            raise ValueError(refusal)

    def run(self, request: Variant, data: bytes) -> Report:
        """`data` is the request's source or arguments."""
        try:
            with contextlib.ExitStack() as watchers:
                if self._policy.timeout is not None:
                    watchers.enter_context(self._clock.limiting(self.store, self._policy.timeout))
                if self._policy.directories and _fork.is_forked():
                    watchers.enter_context(_fork.serving_files())
                return self._exchange(request, data)
        except WasmtimeError:
            if self._embedder.interruption is not None:
                raise self._embedder.interruption from None
            raise

    def _exchange(self, request: Variant, data: bytes) -> Report:
        pieces = to_pieces(data)
        last_piece = next(pieces, "")
        for piece in pieces:
            self._call(self._give, last_piece)
            last_piece = piece
        text, piece = self._call(self._run, request, last_piece, self._policy.instruction_limit)

        summary, taken = json.loads(text), [from_piece(piece)]
        missing = sum(summary["lengths"]) - len(taken[0])
        while missing > 0 and (piece := self._call(self._take)):
            taken.append(from_piece(piece))
            missing -= len(taken[-1])
        data = b"".join(taken)
        answer_end, further_end, _ = itertools.accumulate(summary["lengths"])
        further = summary.get("further-error") or data[answer_end:further_end]
        return Report(summary, data[:answer_end], further, data[further_end:])

    def _export(self, interface: str, name: str) -> Func:
        within = self._instance.get_export_index(self.store, f"airsl:wasm/{interface}@0.1.0")
        index = self._instance.get_export_index(self.store, name, within)
        function = self._instance.get_func(self.store, index) if index else None
        assert function is not None, "the component is the one that this package was built with"
        return function

    def _call(self, function: Func, *args: Any) -> Any:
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
