"""The standard streams, served on the calling thread.

wasmtime's own output callbacks cannot end a run, and are released on a thread of wasmtime's, which
aborts the process if Python is exiting by then.
"""

from wasmtime import StoreContext, WasmtimeError
from wasmtime.component import Linker, ResourceAny, ResourceHost, ResourceType, Variant

_WASI = "0.2.12"
_INPUT, _OUTPUT = range(2)
_STDIN, _STDOUT, _STDERR = range(3)


class Streams:
    """An empty stdin, and what a run writes up to a limit."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._offered = 0
        self._written = {_STDOUT: bytearray(), _STDERR: bytearray()}

    @property
    def overflowed(self) -> bool:
        return self._limit is not None and self._offered > self._limit

    def take(self) -> tuple[bytes, bytes]:
        """Gives stdout and stderr, and starts on the next run's."""
        written, self._written = self._written, {_STDOUT: bytearray(), _STDERR: bytearray()}
        self._offered = 0
        return bytes(written[_STDOUT]), bytes(written[_STDERR])

    def add_to(self, linker: Linker) -> None:
        """Replaces wasmtime's streams. The component uses none for files."""
        linker.allow_shadowing = True
        with linker.root() as root:
            with root.add_instance(f"wasi:io/streams@{_WASI}") as streams:
                streams.add_resource("input-stream", ResourceType.host(_INPUT), lambda *_: None)
                streams.add_resource("output-stream", ResourceType.host(_OUTPUT), lambda *_: None)
                streams.add_func("[method]input-stream.blocking-read", self._read)
                streams.add_func("[method]output-stream.blocking-write-and-flush", self._write)
            for name, number, kind in [
                ("stdin", _STDIN, _INPUT),
                ("stdout", _STDOUT, _OUTPUT),
                ("stderr", _STDERR, _OUTPUT),
            ]:
                with root.add_instance(f"wasi:cli/{name}@{_WASI}") as cli:
                    cli.add_func(f"get-{name}", lambda _, n=number, k=kind: ResourceHost.own(n, k))

    def _read(self, store: StoreContext, stream: ResourceAny, _most: int) -> None:
        """`None` stands for the error `closed`."""
        stream.drop(store)

    def _write(self, store: StoreContext, stream: ResourceAny, data: bytes) -> Variant:
        room = None if self._limit is None else self._limit - self._offered
        self._written[stream.to_host(store).rep] += data[:room]
        self._offered += len(data)
        if self.overflowed:
            raise WasmtimeError("the output limit is reached")
        return Variant("ok")
