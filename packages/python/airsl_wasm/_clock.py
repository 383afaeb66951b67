"""Timeouts, through wasmtime's epochs."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from wasmtime import Engine, Store

from ._fork import call_in_each_child

_TICK_SECONDS = 0.01
# An instance starts outside any run, and must not meet a deadline there.
NO_DEADLINE = 2**62


class Clock:
    """Advances an engine's epoch with the time, on a thread that lives while there are runs."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._reset()
        call_in_each_child(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._runs: set[object] = set()
        self._next_tick: float | None = None

    @contextmanager
    def limiting(self, store: Store, seconds: float) -> Iterator[None]:
        """Makes the store's code trap once `seconds` have passed, and never sooner."""
        run = object()
        try:
            with self._lock:
                self._runs.add(run)
                if self._next_tick is None:
                    threading.Thread(target=self._tick, name="airsl-clock", daemon=True).start()
                    self._next_tick = time.monotonic() + _TICK_SECONDS
                # Ticks that are overdue must not count against this run.
                self._catch_up()
                store.set_epoch_deadline(math.ceil(seconds / _TICK_SECONDS) + 1)
            yield
        finally:
            self._runs.discard(run)

    def _catch_up(self) -> None:
        while self._next_tick is not None and self._next_tick <= time.monotonic():
            self._engine.increment_epoch()
            self._next_tick += _TICK_SECONDS

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not self._runs:
                    self._next_tick = None
                    return
                self._catch_up()
