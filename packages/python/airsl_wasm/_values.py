"""Values as MessagePack, to Lua and back."""

from typing import Any

import msgpack

_NO_LUA_FORM = (UnicodeEncodeError, TypeError, OverflowError)


def pack(value: Any) -> bytes:
    """The error for a value with no Lua form says where it is."""
    try:
        return bytes(msgpack.packb(value))
    except _NO_LUA_FORM as error:
        place = _at(_path_to_fault(value))
        if isinstance(error, UnicodeEncodeError):
            error.reason += place
        else:
            error.args = (f"{error}{place}",)
        raise


def _path_to_fault(value: Any) -> str:
    """The fault of a key is placed at its table."""
    path = ""
    while isinstance(value, dict | list | tuple):
        entries = value.items() if isinstance(value, dict) else enumerate(value, 1)
        fault = next((entry for entry in entries if not _can_pack(entry)), None)
        if fault is None or not _can_pack(fault[0]):
            break
        path, value = _extended(path, fault[0]), fault[1]
    return path


def _can_pack(value: Any) -> bool:
    try:
        msgpack.packb(value)
    except _NO_LUA_FORM:
        return False
    return True


def unpack(data: bytes) -> Any:
    """No bytes are `None`. Raises `ValueError` for a table that no `dict` can hold."""
    if not data:
        return None
    try:
        return msgpack.unpackb(data, strict_map_key=False, object_pairs_hook=_whole_dict)
    except _KeysMerge:
        table = msgpack.unpackb(data, strict_map_key=False, object_pairs_hook=tuple)
        raise ValueError(_describe_merge(table)) from None


def unpack_first(data: bytes) -> Any:
    """The first item of a list, whatever the others hold."""
    reader = msgpack.Unpacker(max_buffer_size=len(data))
    reader.feed(data)
    reader.read_array_header()
    start = reader.tell()
    reader.skip()
    return unpack(data[start : reader.tell()])


class _KeysMerge(Exception):
    """Python takes `True` for 1 and `False` for 0, and Lua does not."""


def _whole_dict(entries: list[tuple[Any, Any]]) -> dict[Any, Any]:
    table = dict(entries)
    if len(table) < len(entries):
        raise _KeysMerge
    return table


def _describe_merge(root: Any) -> str:
    """Each table is a tuple of its entries here. Tables nest too deep for recursion."""
    waiting = [("", root)]
    while True:
        path, value = waiting.pop()
        seen: dict[Any, Any] = {}
        for key, item in enumerate(value, 1) if isinstance(value, list) else value:
            if key in seen:
                return f"the keys {seen[key]!r} and {key!r} are the same in Python{_at(path)}"
            seen[key] = key
            if isinstance(item, list | tuple):
                waiting.append((_extended(path, key), item))


def _extended(path: str, key: Any) -> str:
    step = f".{key[:64]}" if isinstance(key, str) else f"[{key!r:.64}]"
    return (path + step)[:512]


def _at(path: str) -> str:
    return f" at `{path.removeprefix('.')}`" if path else ""
