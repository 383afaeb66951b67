"""The call that a host function is serving."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from ._values import pack
from ._worker import Worker
from .account import check_fuel


class HostCall(NamedTuple):
    worker: Worker
    request: int


serving: ContextVar[HostCall | None] = ContextVar("airsl_wasm.serving", default=None)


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
    token = serving.set(HostCall(worker, request))
    try:
        yield lambda value: worker.send(request, {"type": "return"}, pack(value))
    except Exception as error:
        text = str(error) or type(error).__name__
        message = text.encode(errors="backslashreplace").decode()
        worker.send(request, {"type": "raise", "message": message})
    finally:
        serving.reset(token)
