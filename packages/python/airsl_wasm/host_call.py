"""The call that a host function is serving."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ._values import pack
from ._worker import Message, Worker
from .account import check_fuel


@dataclass
class HostCall:
    worker: Worker
    request: int
    outer: "HostCall | None"
    """The host call that made the request, if one did."""
    is_answered: bool = False

    def answer(self, message: Message, value: bytes = b"") -> None:
        self.is_answered = True
        self.worker.send(self.request, message, value)


serving: ContextVar[HostCall | None] = ContextVar("airsl_wasm.serving", default=None)


def is_awaited_by(request: int | None) -> bool:
    """Whether that request is waiting for the code that asks, through any number of engines."""
    call = serving.get()
    while call is not None and not call.is_answered:
        if call.request == request:
            return True
        call = call.outer
    return False


def charge(fuel: int) -> None:
    """In a host function of an engine or a plugin, bills the call for work done on its behalf.

    If that is more than the call has left, the script is stopped.
    """
    check_fuel(fuel)
    call = serving.get()
    if call is None:
        raise RuntimeError("charge() works only inside a host function of an engine or a plugin")
    call.worker.send(call.request, {"type": "charge", "fuel": fuel})


@contextmanager
def answering(worker: Worker, request: int) -> Iterator[Callable[[Any], None]]:
    """Gives the function that returns a value to Lua. An exception becomes a Lua error."""
    call = HostCall(worker, request, serving.get())
    token = serving.set(call)
    try:
        yield lambda value: call.answer({"type": "return"}, pack(value))
    except Exception as error:
        text = str(error) or type(error).__name__
        message = text.encode(errors="backslashreplace").decode()
        call.answer({"type": "raise", "message": message})
    finally:
        serving.reset(token)
