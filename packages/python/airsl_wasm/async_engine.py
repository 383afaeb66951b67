"""Engines and plugins for asyncio. They run in a child process."""

import asyncio
import contextvars
import inspect
import weakref
from collections.abc import Coroutine, Generator
from contextlib import suppress
from typing import Any, Self, Unpack

from ._hosted import Hosted, Lifetime, Options, PolicySource, StrPath, plugin_code
from ._values import unpack
from ._worker import Frame, Message, UnsentError, Worker, current_worker, new_id
from .host_call import answering
from .report import EngineRun, conclude


class _Awaited(Hosted[Coroutine[Any, Any, EngineRun]]):
    def __init__(self, policy: PolicySource | None, options: Options) -> None:
        super().__init__(policy, options)
        self._turns: weakref.WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]
        self._turns = weakref.WeakValueDictionary()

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
        """Held while it is opened. Each event loop needs its own."""
        return self._turns.setdefault(asyncio.get_running_loop(), asyncio.Lock())

    async def _open(self, settings: Message) -> EngineRun:
        async def attempt() -> EngineRun:
            worker = current_worker()
            run = await _Exchange(self, worker).make(self._opening(worker, settings), b"")
            self._worker, self._settings = worker, settings
            return run

        try:
            return await attempt()
        except UnsentError:
            return await attempt()

    async def _ready(self) -> Worker:
        async with self._turn():
            while (worker := self._worker) is None or worker.ended:
                await self._open(self._settings)
        return worker

    async def _perform(self, message: Message, value: bytes) -> EngineRun:
        if self._worker is not None:
            with suppress(UnsentError):
                return await _Exchange(self, self._worker).make(message, value)
        return await _Exchange(self, await self._ready()).make(message, value)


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

    async def make(self, message: Message, value: bytes) -> EngineRun:
        self._hosted._begin(self._worker, self._request, message, value, self._deliver)
        self._worker.read_in_background()
        try:
            last = await self._ending
        except BaseException:
            self._worker.cancel(self._request)
            raise
        finally:
            if self._host_call is not None:
                self._host_call.cancel()
        return conclude(*last)

    def _deliver(self, frame: Frame) -> None:
        # The loop of a call that was given up may have closed.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._handle, frame, context=self._context)

    def _handle(self, frame: Frame) -> None:
        message, value = frame
        if message["type"] in ("output", "audit"):
            self._observe(message)
        elif self._ending.done():
            return
        elif message["type"] == "host":
            self._host_call = self._loop.create_task(self._serve(message["name"], value))
        elif message["type"] == "done":
            self._ending.set_result(frame)

    def _observe(self, message: Message) -> None:
        try:
            self._hosted._observe(message)
        except Exception as error:
            if not self._ending.done():
                self._ending.set_exception(error)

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

    async def reload(self, source: str | bytes | None = None) -> EngineRun:
        """Reads the policy again, loads `source` or else the same code, and switches to it.

        If that fails, the old version keeps serving. Calls under way finish on the old one.
        """
        async with self._turn():
            return await self._open(self._reloading(source))

    async def _open(self, settings: Message) -> EngineRun:
        run = await super()._open(settings)
        self.loaded = self.loaded or run
        return run
