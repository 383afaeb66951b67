"""Engines and plugins whose calls block. They run in a child process."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Self, Unpack

from ._hosted import Hosted, Lifetime, Options, PolicySource, StrPath, plugin_code
from ._values import unpack
from ._worker import Frame, Message, UnsentError, Worker, current_worker, new_id
from .host_call import answering
from .report import EngineRun, conclude

_SECONDS_TO_STOP = 1


class _Blocking(Hosted[EngineRun]):
    def __init__(self, policy: PolicySource | None, options: Options) -> None:
        super().__init__(policy, options)
        self._turns: dict[int, threading.RLock] = {}

    def close(self) -> None:
        """Stops its calls, and lets go of its memory and open files. A later call starts afresh."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _turn(self) -> threading.RLock:
        """Held while it is opened. Each process has its own, as a fork can leave one locked."""
        return self._turns.setdefault(os.getpid(), threading.RLock())

    def _open(self, settings: Message) -> EngineRun:
        def attempt() -> EngineRun:
            worker = current_worker()
            run = self._exchange(worker, self._opening(worker, settings), b"")
            self._worker, self._settings = worker, settings
            return run

        with self._turn():
            try:
                return attempt()
            except UnsentError:
                return attempt()

    def _perform(self, message: Message, value: bytes) -> EngineRun:
        if self._worker is not None:
            try:
                return self._exchange(self._worker, message, value)
            except UnsentError:
                pass
        with self._turn():
            while (worker := self._worker) is None or worker.ended:
                self._open(self._settings)
        return self._exchange(worker, message, value)

    def _exchange(self, worker: Worker, message: Message, value: bytes) -> EngineRun:
        request = new_id()
        inbox: SimpleQueue[Frame] = SimpleQueue()
        try:
            self._begin(worker, request, message, value, inbox.put)
            while True:
                message, value = worker.next_frame(request, inbox)
                if message["type"] == "done":
                    break
                if message["type"] == "host":
                    self._serve(worker, request, message["name"], value)
                else:
                    self._observe(message)
        except BaseException:
            self._stop(worker, request, inbox)
            raise
        return conclude(message, value)

    def _serve(self, worker: Worker, request: int, name: str, args: bytes) -> None:
        with answering(worker, request) as answer:
            result = self._functions[name](*unpack(args))
            answer(asyncio.run(_result_of(result)) if inspect.isawaitable(result) else result)

    def _stop(self, worker: Worker, request: int, inbox: SimpleQueue[Frame]) -> None:
        """Waits for the call's end, so that its bill and its audit records are complete."""
        worker.cancel(request)
        with suppress(Exception):
            while worker.is_under_way(request) or not inbox.empty():
                message, _ = inbox.get(timeout=_SECONDS_TO_STOP)
                if message["type"] == "audit":
                    self._observe(message)


async def _result_of(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


class Engine(_Blocking):
    """A Lua state. Globals last from call to call, until one is stopped. Threads take turns.

    `policy` is a preset, a path, or a mapping shaped like a policy file. The default is `confined`.
    """

    def __init__(self, policy: PolicySource | None = None, **options: Unpack[Options]) -> None:
        super().__init__(policy, options)
        self._open(self._settings)


class Plugin(_Blocking):
    """A script or an extension that is loaded once and called many times.

    A stateful one goes back to its loaded state after a breach. An isolated one starts each call
    from that state, and its calls run in parallel.
    """

    loaded: EngineRun
    """What the first load used and printed."""

    def __init__(
        self,
        source: str | bytes | None = None,
        *,
        extension: StrPath | None = None,
        name: str = "plugin",
        lifetime: Lifetime = "stateful",
        policy: PolicySource | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(policy, options)
        self._settings["plugin"] = plugin_code(source, extension, name, lifetime)
        self.loaded = self._open(self._settings)

    def reload(self, source: str | bytes | None = None) -> EngineRun:
        """Reads the policy again, loads `source` or else the same code, and switches to it.

        If that fails, the old version keeps serving. Calls under way finish on the old one.
        """
        with self._turn():
            return self._open(self._reloading(source))
