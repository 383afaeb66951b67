"""Fuel that outlives a call."""

import os
import threading
import weakref

from ._worker import NO_REQUEST, Worker, dropped, new_id

_MOST_FUEL = 2**63 - 1
_books = threading.Lock()


class FuelAccount:
    """A balance of fuel that engines and plugins share. Calls that run at once cannot overdraw it.

    The worker enforces it. The balance is also kept here, so that it outlives the worker.
    """

    def __init__(self, fuel: int) -> None:
        self._handle = new_id()
        self._balance = 0
        self._worker: Worker | None = None
        self.refill(fuel)
        weakref.finalize(self, dropped.append, self._handle)

    @property
    def balance(self) -> int:
        """All that was put in, less the fuel of the calls that have ended."""
        return self._balance

    def refill(self, fuel: int) -> None:
        """Adds fuel."""
        check_fuel(fuel)
        with _books:
            fuel = min(fuel, _MOST_FUEL - self._balance)
            self._balance += fuel
            self._send(fuel)

    def __repr__(self) -> str:
        return f"FuelAccount({self._balance})"

    def _join(self, worker: Worker) -> int:
        """Gives its handle, once `worker` has been told of it."""
        with _books:
            if self._worker is not worker:
                self._worker = worker
                self._send(self._balance)
        return self._handle

    def _send(self, fuel: int) -> None:
        if self._worker is not None:
            self._worker.send(NO_REQUEST, {"type": "refill", "handle": self._handle, "fuel": fuel})

    def _bill(self, fuel: int) -> None:
        with _books:
            self._balance = max(self._balance - fuel, 0)


def check_fuel(fuel: int) -> None:
    if type(fuel) is not int or not 0 <= fuel <= _MOST_FUEL:
        raise ValueError(f"fuel must be a whole number from 0 to 2**63 - 1, not {fuel!r}")


def _free_books() -> None:
    """Another thread may have held the lock at the fork."""
    global _books
    _books = threading.Lock()


os.register_at_fork(after_in_child=_free_books)
