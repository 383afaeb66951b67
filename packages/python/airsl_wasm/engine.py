"""Engines and plugins whose calls block. They run in a child process."""

import asyncio
import inspect
import os
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Self, Unpack

from ._awaiting import wait_for, within_call
from ._hosted import Hosted, Lifetime, plugin_code
from ._options import Options, PolicySource, StrPath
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
        self._check_not_own_load()
        return self._turns.setdefault(os.getpid(), threading.RLock())

    def _open(self, settings: Message) -> EngineRun:
        with self._turn():
            try:
                return self._exchange(current_worker(), settings, b"")
            except UnsentError:
                return self._exchange(current_worker(), settings, b"")

    def _perform(self, message: Message, value: bytes) -> EngineRun:
        life = self._life
        if life.worker is not None:
            try:
                return self._exchange(life.worker, message, value)
            except UnsentError:
                pass
        self._check_can_start_afresh(message)
        with self._turn():
            self._check_not_closed(life)
            while (worker := life.worker) is None or worker.ended:
                self._open(self._settings)
                self._check_not_closed(life)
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
                    wait_for(self._observe(message))
        except BaseException:
            self._stop(worker, request, inbox)
            raise
        return conclude(message, value)

    def _serve(self, worker: Worker, request: int, name: str, args: bytes) -> None:
        with answering(worker, request) as answer:
            try:
                result = self._functions[name](*unpack(args))
                if inspect.isawaitable(result):
                    result = wait_for(within_call(result, worker, request))
            except asyncio.CancelledError:
                # If the call has ended, the worker ignores this answer.
                raise RuntimeError("the host function was cancelled") from None
            answer(result)

    def _stop(self, worker: Worker, request: int, inbox: SimpleQueue[Frame]) -> None:
        """Waits for the call's end, so that its bill and its audit records are complete."""
        worker.cancel(request)
        with suppress(Exception):
            while worker.is_under_way(request) or not inbox.empty():
                message, _ = inbox.get(timeout=_SECONDS_TO_STOP)
                if message["type"] == "audit":
                    wait_for(self._observe(message))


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
        life = self._life
        with self._turn():
            self._check_not_closed(life)
            return self._open(self._reloading(source))
