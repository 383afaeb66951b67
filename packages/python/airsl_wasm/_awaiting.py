"""Waiting for an async function from code that blocks."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from ._worker import Worker


def wait_for(result: Any) -> Any:
    """Gives `result`, or what it gives when it is awaited."""
    if not inspect.isawaitable(result):
        return result
    return _on_another_thread(result) if _is_in_a_loop() else asyncio.run(_result_of(result))


async def within_call(awaitable: Awaitable[Any], worker: Worker, request: int) -> Any:
    """Awaits it, and is cancelled if the request ends first."""
    task = asyncio.current_task()

    def cancel() -> None:
        assert task is not None
        # The loop may have closed just now.
        with suppress(RuntimeError):
            task.get_loop().call_soon_threadsafe(task.cancel)

    with worker.watching(request, cancel):
        return await awaitable


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _on_another_thread(awaitable: Awaitable[Any]) -> Any:
    """A thread has room for one loop, and this one's cannot turn until the call returns."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(_result_of(awaitable))

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    thread = threading.Thread(target=run, name="airsl-wasm", daemon=True)
    thread.start()
    try:
        thread.join()
    except BaseException:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(task.cancel)
        raise
    return task.result()


async def _result_of(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
