"""File calls in a forked child.

wasmtime hands each file call to a pool of threads, and offers no way to start that pool afresh. A
child inherits the pool's count of idle threads, but not the threads, so a call waits for one that
is not there. Each waiting call takes one off the count. The first to find none left starts a real
thread, which serves them all. So while a child runs a script, this makes file calls of its own
until one returns.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wasmtime import Config, Engine, Linker, Module, Store, WasiConfig

_PATIENCE_SECONDS = 0.02
# The count comes back once the real threads have been idle for a while.
_RECHECK_SECONDS = 1.0

_STAT_AT_START = """(module
  (import "wasi_snapshot_preview1" "path_filestat_get"
    (func $stat (param i32 i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) ".")
  (func (export "_start")
    (drop (call $stat (i32.const 3) (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))))"""

_FIRST_PROCESS = os.getpid()


def is_forked() -> bool:
    return os.getpid() != _FIRST_PROCESS


def call_in_each_child(action: Callable[[], None]) -> None:
    # Windows has no fork.
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


@functools.cache
def _probe_module() -> tuple[Engine, Module]:
    config = Config()
    config.parallel_compilation = False
    engine = Engine(config)
    return engine, Module(engine, _STAT_AT_START)


def _probe(served: threading.Event) -> None:
    try:
        engine, module = _probe_module()
        store, linker, wasi = Store(engine), Linker(engine), WasiConfig()
        wasi.preopen_dir(os.path.dirname(__file__), "/", False)
        store.set_wasi(wasi)
        linker.define_wasi()
        start = linker.instantiate(store, module).exports(store)["_start"]
        assert callable(start)
        start(store)
    finally:
        served.set()


def _watch(ended: threading.Event) -> None:
    pause = _PATIENCE_SECONDS
    served = threading.Event()
    while not ended.wait(pause):
        if served.is_set():
            pause, served = _RECHECK_SECONDS, threading.Event()
        else:
            pause = _PATIENCE_SECONDS
            threading.Thread(target=_probe, args=(served,), daemon=True).start()


@contextmanager
def serving_files() -> Iterator[None]:
    """Keeps file calls from waiting for ever, for as long as it lasts."""
    ended = threading.Event()
    threading.Thread(target=_watch, args=(ended,), name="airsl-files", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
