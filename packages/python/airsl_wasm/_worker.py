"""The child process, and the frames that go to it and come back.

Ctrl-C can interrupt the main thread between any two steps, and half a frame would spoil the stream
for every engine. So a caller's own thread moves only frames that take one system call. Two
background threads move the rest.
"""

import itertools
import os
import select
import socket
import struct
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import msgpack

from ._binary import find_binary
from .engine_errors import WorkerError

PROTOCOL = 1
NO_REQUEST = 0
_HEADER = struct.Struct(">QII")
_PEEK_BYTES = 16 << 10

Message = dict[str, Any]
Frame = tuple[Message, bytes]
Deliver = Callable[[Frame], None]

new_id = itertools.count(1).__next__
"""Numbers requests and handles. None is used twice, whichever worker it goes to."""

dropped: deque[int] = deque()
"""Handles whose owners were collected. A finalizer can run inside any lock, so it cannot send."""


class UnsentError(WorkerError):
    """The worker had ended before the request left, so another may be asked."""


class Worker:
    def __init__(self) -> None:
        self.ended = False
        self._requests: dict[int, tuple[Deliver, Callable[[int], None] | None]] = {}
        self._watchers: dict[int, Callable[[], None]] = {}
        self._backlog: deque[tuple[bytes, bytes]] = deque()
        self._writing = threading.Lock()
        # Reentrant only because such a lock knows its owner.
        self._reading = threading.RLock()
        self._must_write = threading.Event()
        self._must_read = threading.Event()
        self._binary = find_binary()
        # A socket, since a pipe cannot be peeked at.
        self._replies, theirs = socket.socketpair()
        self._replies.setblocking(True)
        with theirs:
            theirs.setblocking(True)
            try:
                self._process = subprocess.Popen(
                    [self._binary, "worker", "--protocol", str(PROTOCOL)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=theirs.fileno(),
                    # Ctrl-C is for the caller, which stops one call and not all of them.
                    start_new_session=True,
                )
            except OSError as cause:
                self._replies.close()
                raise WorkerError(f"cannot start `{self._binary}`: {cause.strerror}") from cause
        assert self._process.stdin is not None
        self._input = self._process.stdin
        for work in (self._read_for_others, self._write_backlog, self._watch):
            threading.Thread(target=work, name="airsl-wasm", daemon=True).start()

    def begin(
        self,
        request: int,
        message: Message,
        value: bytes,
        deliver: Deliver,
        bill: Callable[[int], None] | None,
    ) -> None:
        """Sends a request. Its frames go to `deliver`, and the fuel that it used to `bill`."""
        while dropped:
            with suppress(IndexError):
                self.send(NO_REQUEST, {"type": "close", "handle": dropped.popleft()})
        packed = msgpack.packb(message)
        self._requests[request] = (deliver, bill)
        if not self._write(request, packed, value):
            self._requests.pop(request, None)
            raise UnsentError(self._ending())

    def send(self, request: int, message: Message, value: bytes = b"") -> None:
        """Sends a frame that gets no reply, if the worker is still there."""
        self._write(request, msgpack.packb(message), value)

    def cancel(self, request: int) -> None:
        """Stops a request. Its last frames are still delivered."""
        self.send(request, {"type": "cancel"})
        self.read_in_background()

    def is_under_way(self, request: int) -> bool:
        return request in self._requests

    @contextmanager
    def watching(self, request: int, on_end: Callable[[], None]) -> Iterator[None]:
        """Calls `on_end` once, on any thread, if the request has ended or ends meanwhile."""
        self._watchers[request] = on_end
        try:
            self.read_in_background()
            if not self.is_under_way(request):
                self._tell_watcher(request)
            yield
        finally:
            self._watchers.pop(request, None)

    def next_frame(self, request: int, inbox: SimpleQueue[Frame]) -> Frame:
        """Waits for a frame of a request that delivers to `inbox`."""
        try:
            # Reading here saves waking another thread, which takes longer than a small call.
            if self._reading.acquire(blocking=False) and inbox.empty() and not self.ended:
                self._read_own(request)
        finally:
            # Ctrl-C may have come before it was known whether the lock was taken.
            try:  # noqa: SIM105
                self._reading.release()
            except RuntimeError:
                pass
        if inbox.empty():
            self.read_in_background()
        return inbox.get()

    def read_in_background(self) -> None:
        """Has frames delivered for as long as any request is under way."""
        if not self._must_read.is_set():
            self._must_read.set()

    def disown(self) -> None:
        """Lets go of the parent's worker, in the child of a fork. No other thread is left."""
        self.ended = True
        self._writing, self._reading = threading.Lock(), threading.RLock()
        self._must_read = threading.Event()
        self._process.returncode = 0
        self._input.close()
        self._replies.close()
        self._fail_all("the call belongs to the process that this one was forked from")

    def _write(self, request: int, message: bytes, value: bytes) -> bool:
        head = _HEADER.pack(request, len(message), len(value)) + message
        with self._writing:
            if self.ended:
                return False
            if self._backlog or len(head) + len(value) > select.PIPE_BUF:
                self._backlog.append((head, value))
                self._must_write.set()
                return True
            try:
                self._input.write(head + value)
            except BrokenPipeError:
                self.ended = True
            return not self.ended

    def _write_backlog(self) -> None:
        with suppress(BrokenPipeError):
            while self._must_write.wait() and not self.ended:
                self._must_write.clear()
                while self._backlog:
                    # It stays in the backlog meanwhile, so that no frame overtakes it.
                    self._write_all(*self._backlog[0])
                    self._backlog.popleft()
                if self.ended:
                    break
        with self._writing:
            self.ended = True
            self._backlog.clear()
            self._input.close()

    def _write_all(self, *parts: bytes) -> None:
        for part in parts:
            rest = memoryview(part)
            while rest:
                rest = rest[self._input.write(rest) :]

    def _read_own(self, request: int) -> None:
        """Delivers the next frame, if it has come whole and is this request's."""
        ahead = self._replies.recv(_PEEK_BYTES, socket.MSG_PEEK)
        if len(ahead) < _HEADER.size:
            return
        owner, message_bytes, value_bytes = _HEADER.unpack_from(ahead)
        middle = _HEADER.size + message_bytes
        end = middle + value_bytes
        if owner == request and end <= len(ahead):
            # If Ctrl-C comes between these, the frame is read again for a call that is given up.
            self._deliver(request, msgpack.unpackb(ahead[_HEADER.size : middle]), ahead[middle:end])
            self._replies.recv(end)

    def _read_for_others(self) -> None:
        try:
            while self._must_read.wait():
                self._must_read.clear()
                with self._reading:
                    while self._requests or self.ended:
                        self._read_any()
        except EOFError:
            reason = self._ending()
        except Exception as cause:
            reason = f"cannot read the replies of `{self._binary}`: {cause!r}"
        with self._writing:
            self.ended = True
        self._must_write.set()
        with self._reading:
            self._replies.close()
        self._fail_all(reason)

    def _read_any(self) -> None:
        request, message_bytes, value_bytes = _HEADER.unpack(self._read(_HEADER.size))
        message = msgpack.unpackb(self._read(message_bytes))
        self._deliver(request, message, self._read(value_bytes))

    def _read(self, length: int) -> bytes:
        parts = []
        while length:
            parts.append(self._replies.recv(length, socket.MSG_WAITALL))
            if not parts[-1]:
                raise EOFError
            length -= len(parts[-1])
        return b"".join(parts)

    def _deliver(self, request: int, message: Message, value: bytes) -> None:
        is_last = message["type"] == "done"
        waiting = self._requests.pop(request, None) if is_last else self._requests.get(request)
        if waiting is not None:
            deliver, bill = waiting
            if bill is not None and "usage" in message:
                bill(message["usage"]["fuel"])
            deliver((message, value))
        if is_last:
            self._tell_watcher(request)

    def _tell_watcher(self, request: int) -> None:
        if (on_end := self._watchers.pop(request, None)) is not None:
            on_end()

    def _watch(self) -> None:
        self._process.wait()
        self.ended = True
        self._must_read.set()

    def _ending(self) -> str:
        try:
            code = self._process.wait(timeout=1)
        except subprocess.TimeoutExpired:
            return f"the worker (`{self._binary}`) closed its streams"
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return f"the worker (`{self._binary}`) {how}"

    def _fail_all(self, reason: str) -> None:
        lost = {"type": "done", "error": {"kind": "worker", "message": reason}}
        for request in list(self._requests):
            self._deliver(request, lost, b"")


_current: Worker | None = None
_starting = threading.Lock()


def current_worker() -> Worker:
    """The process's one worker, which is started when there is none."""
    global _current
    with _starting:
        if _current is None or _current.ended:
            _current = Worker()
        return _current


def _leave_parent() -> None:
    global _starting
    _starting = threading.Lock()
    if _current is not None:
        _current.disown()


os.register_at_fork(after_in_child=_leave_parent)
