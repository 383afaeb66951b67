"""Engines and plugins for asyncio. They run in a child process."""

import asyncio
import contextvars
import inspect
import os
import weakref
from collections import deque
from collections.abc import Awaitable, Coroutine, Generator
from contextlib import suppress
from itertools import takewhile
from typing import Any, Self, Unpack

from ._hosted import Hosted, Lifetime, plugin_code
from ._options import Options, PolicySource, StrPath
from ._values import unpack
from ._worker import Frame, Message, UnsentError, Worker, current_worker, new_id
from .host_call import answering
from .report import EngineRun, conclude

_POLL_SECONDS = 0.005

_observing: set[asyncio.Task[None]] = set()
"""A loop holds its tasks weakly, and these can outlive a call that was cancelled."""


class _Place:
    """A place in the line to open something. Threads share the line, and only its head may open."""

    def __init__(self, line: list["_Place"]) -> None:
        self._line = line
        self._loop = asyncio.get_running_loop()
        self._process = os.getpid()

    def __enter__(self) -> Self:
        self._line.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._line.remove(self)

    def is_first(self) -> bool:
        """A loop that has stopped, or that a fork left behind, loses its places.

        Neither gives notice, which is why those who wait must poll.
        """
        ahead = takewhile(lambda one: one is not self, self._line.copy())
        return not any(one._process == os.getpid() and one._loop.is_running() for one in ahead)

    async def come_first(self) -> None:
        while not self.is_first():
            await asyncio.sleep(_POLL_SECONDS)


class _Awaited(Hosted[Coroutine[Any, Any, EngineRun]]):
    def __init__(self, policy: PolicySource | None, options: Options) -> None:
        super().__init__(policy, options)
        self._turns: weakref.WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]
        self._turns = weakref.WeakValueDictionary()
        self._queued: deque[None] = deque()
        """An item for each call that waits for an opening. A later call must not overtake them."""
        self._openers: list[_Place] = []

    async def close(self) -> None:
        """Stops its calls, and lets go of its memory and open files. A later call starts afresh."""
        self._close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._ready()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _turn(self) -> asyncio.Lock:
        """Keeps one event loop's calls in order while they wait for an opening."""
        self._check_not_own_load()
        return self._turns.setdefault(asyncio.get_running_loop(), asyncio.Lock())

    async def _open(self, settings: Message) -> EngineRun:
        try:
            return await _Exchange(self, current_worker()).make(settings, b"")
        except UnsentError:
            return await _Exchange(self, current_worker()).make(settings, b"")

    async def _ready(self) -> Worker:
        life = self._life
        async with self._turn():
            with _Place(self._openers) as place:
                while True:
                    # Asked first, so that an opening cannot end unseen between the two checks.
                    is_first = place.is_first()
                    self._check_not_closed(life)
                    if (worker := life.worker) is not None and not worker.ended:
                        return worker
                    await (self._open(self._settings) if is_first else asyncio.sleep(_POLL_SECONDS))

    async def _perform(self, message: Message, value: bytes) -> EngineRun:
        must_queue = self._queued and message["type"] != "save"
        if (worker := self._life.worker) is not None and not must_queue:
            with suppress(UnsentError):
                return await _Exchange(self, worker).make(message, value)
        self._check_can_start_afresh(message)
        self._queued.append(None)
        try:
            worker = await self._ready()
        finally:
            self._queued.pop()
        return await _Exchange(self, worker).make(message, value)


class _Exchange:
    """One request. Its frames are handled on the caller's loop, and in the caller's context."""

    def __init__(self, hosted: _Awaited, worker: Worker) -> None:
        self._hosted = hosted
        self._worker = worker
        self._request = new_id()
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._ending: asyncio.Future[Frame] = self._loop.create_future()
        self._host_call: asyncio.Task[None] | None = None
        self._is_done = asyncio.Event()
        self._observer: asyncio.Task[None] | None = None
        """It waits for an async callback, and then passes on what has come meanwhile."""
        self._unobserved: deque[Message] = deque()
        self._failure: Exception | None = None
        """What a callback raised first."""

    async def make(self, message: Message, value: bytes) -> EngineRun:
        self._hosted._begin(self._worker, self._request, message, value, self._deliver)
        self._worker.read_in_background()
        try:
            last = await self._ending
        except asyncio.CancelledError:
            self._worker.cancel(self._request)
            if message["type"] == "open":
                # It may have succeeded all the same, and the next opening must know.
                await self._is_done.wait()
            raise
        finally:
            if self._host_call is not None:
                self._host_call.cancel()
        if self._observer is not None:
            await asyncio.shield(self._observer)
        if self._failure is not None:
            raise self._failure
        return conclude(*last)

    def _deliver(self, frame: Frame) -> None:
        # The loop of a call that was given up may have closed.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._handle, frame, context=self._context)

    def _handle(self, frame: Frame) -> None:
        message, value = frame
        if message["type"] in ("output", "audit"):
            self._observe(message)
        elif message["type"] == "done":
            self._is_done.set()
            if not self._ending.done():
                self._ending.set_result(frame)
        elif message["type"] == "host" and not self._ending.done() and self._failure is None:
            self._host_call = self._loop.create_task(self._serve(message["name"], value))

    def _observe(self, message: Message) -> None:
        if self._observer is not None:
            self._unobserved.append(message)
            return
        try:
            result = self._hosted._observe(message)
        except Exception as error:
            self._fail(error)
            return
        if inspect.isawaitable(result):
            self._observer = self._loop.create_task(self._observe_after(result))
            _observing.add(self._observer)
            self._observer.add_done_callback(_observing.discard)

    async def _observe_after(self, first: Awaitable[object]) -> None:
        try:
            await first
        except Exception as error:
            self._fail(error)
        while self._unobserved:
            try:
                if inspect.isawaitable(result := self._hosted._observe(self._unobserved.popleft())):
                    await result
            except Exception as error:
                self._fail(error)
        self._observer = None

    def _fail(self, error: Exception) -> None:
        if self._failure is None:
            self._failure = error
            self._worker.cancel(self._request)

    async def _serve(self, name: str, args: bytes) -> None:
        with answering(self._worker, self._request) as answer:
            try:
                result = self._hosted._functions[name](*unpack(args))
                answer(await result if inspect.isawaitable(result) else result)
            except asyncio.CancelledError:
                if self._ending.done():
                    raise
                # Something that the function awaited was cancelled, and the script still waits.
                raise RuntimeError("the host function was cancelled") from None


class AsyncEngine(_Awaited):
    """An `Engine` whose methods are awaited. Cancelling the task stops the call.

    It is opened by `await`, by `async with`, or else by its first call.
    """

    def __init__(self, policy: PolicySource | None = None, **options: Unpack[Options]) -> None:
        super().__init__(policy, options)


class AsyncPlugin(_Awaited):
    """A `Plugin` whose methods are awaited. Cancelling the task stops the call.

    It is loaded by `await`, by `async with`, or else by its first call.
    """

    loaded: EngineRun | None = None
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

    async def __aenter__(self) -> Self:
        await self._ready()
        if self.loaded is None:
            # The task that loaded it has yet to set that.
            with _Place(self._openers) as place:
                await place.come_first()
        return self

    async def reload(self, source: str | bytes | None = None) -> EngineRun:
        """Reads the policy again, loads `source` or else the same code, and switches to it.

        If that fails, the old version keeps serving. Calls under way finish on the old one.
        """
        life = self._life
        # Earlier calls start first, but later ones must not wait for the reload.
        async with self._turn():
            pass
        with _Place(self._openers) as place:
            await place.come_first()
            self._check_not_closed(life)
            return await self._open(self._reloading(source))

    async def _open(self, settings: Message) -> EngineRun:
        run = await super()._open(settings)
        self.loaded = self.loaded or run
        return run
