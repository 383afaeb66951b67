"""Bytes as the `bulk` interface moves them: in pieces of base64.

wasmtime's binding copies a string whole, but a list of bytes one at a time.
"""

import binascii
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from wasmtime import WasmtimeError

from ._values import pack, unpack

Functions = Mapping[str, Callable[..., Any]]

_PIECE_BYTES = 3 << 18
# Up to here, a list costs less than one more call.
_SMALL_BYTES = 64


def to_pieces(data: bytes) -> Iterator[str]:
    view = memoryview(data)
    for start in range(0, len(data), _PIECE_BYTES):
        yield binascii.b2a_base64(view[start : start + _PIECE_BYTES], newline=False).decode()


def from_piece(piece: str) -> bytes:
    return binascii.a2b_base64(piece)


class Embedder:
    """Serves `embedder.call`. It must not refer to the store, or neither would ever be freed."""

    def __init__(self, functions: Functions) -> None:
        self._functions = functions
        self._arguments: list[bytes] = []
        self._answer: Iterator[str] = iter(())
        self.interruption: BaseException | None = None

    def __call__(self, _store: object, name: str, args: bytes) -> bytes | str:
        """Bytes are the case `ok`, and text is `err`."""
        try:
            if "." in name:
                return self._call(name, args)
            if not name:
                return next(self._answer, "")
            self._arguments.append(from_piece(name))
            return b""
        except Exception as error:
            return (str(error) or type(error).__name__).encode(errors="replace").decode()
        except BaseException as interruption:
            # Such as KeyboardInterrupt, which cannot pass through wasmtime's frames itself.
            self.interruption = interruption
            raise WasmtimeError("interrupted") from None

    def _call(self, name: str, args: bytes) -> bytes:
        args, self._arguments = args or b"".join(self._arguments), []
        answer = pack(self._functions[name](*unpack(args)))
        if len(answer) <= _SMALL_BYTES:
            return answer
        self._answer = to_pieces(answer)
        return b""
