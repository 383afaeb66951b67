"""The settings of an engine or a plugin, and their checks."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from .account import FuelAccount
from .report import AuditRecord

StrPath = str | os.PathLike[str]
PolicySource = StrPath | Mapping[str, Any]


class Options(TypedDict, total=False):
    """The settings of an engine or a plugin, besides its policy."""

    tenant: str | None
    """Supplies `$TENANT`. With `policy_dir`, the policy is that directory's `TENANT.toml`."""
    policy_dir: StrPath | None
    """The directory of tenants' policies. Its `ceiling.toml` applies."""
    ceiling: StrPath | None
    """A policy file that the policy may not exceed."""
    variables: Mapping[str, StrPath] | None
    """Supplies `$NAME` to policy files and manifests."""
    functions: Mapping[str, Callable[..., Any]] | None
    """Named `module.function`: `"shop.price"` gives `airsstack.shop.price`."""
    events: Sequence[str] | None
    """The events that scripts may handle with `ext.on`."""
    libraries: Sequence[StrPath] | None
    """Directories for `require`."""
    account: FuelAccount | None
    """Pays for every call."""
    keep_nulls: bool
    """Whether `None` arrives as `json.null`."""
    on_output: Callable[[Literal["stdout", "stderr"], bytes], object] | None
    """Gets output as it is written. It may be async. If it raises, the call is stopped."""
    audit: Callable[[AuditRecord], object] | None
    """Gets each use of authority. It may be async. If it raises, the call is stopped."""
    record: bool
    """Whether to keep what `save_recording` needs."""


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _list_of(fits: Callable[[object], bool]) -> Callable[[object], bool]:
    return lambda value: isinstance(value, list | tuple | set | frozenset) and all(map(fits, value))


def _names_for(fits: Callable[[object], bool]) -> Callable[[object], bool]:
    return lambda value: (
        isinstance(value, Mapping)
        and all(_is_text(name) and fits(item) for name, item in value.items())
    )


_FORMS: dict[str, tuple[str, Callable[[object], bool]]] = {
    "tenant": ("a string", _is_text),
    "policy_dir": ("a path", _is_path),
    "ceiling": ("a path", _is_path),
    "variables": ("a mapping of names to strings or paths", _names_for(_is_path)),
    "functions": ("a mapping of names to functions", _names_for(lambda _: True)),
    "events": ("a list of strings", _list_of(_is_text)),
    "libraries": ("a list of paths", _list_of(_is_path)),
    "account": ("a FuelAccount", lambda value: isinstance(value, FuelAccount)),
    "keep_nulls": ("True or False", lambda value: isinstance(value, bool)),
    "on_output": ("callable", callable),
    "audit": ("callable", callable),
    "record": ("True or False", lambda value: isinstance(value, bool)),
}


def check(policy: PolicySource | None, options: Options) -> None:
    if not isinstance(policy, str | os.PathLike | Mapping | None):
        raise TypeError(
            "policy must be a preset's name, a path, or a mapping shaped like a policy file, "
            f"not a {type(policy).__name__}"
        )
    for name, value in options.items():
        if name not in _FORMS:
            raise TypeError(f"unknown option `{name}`; the options are policy, {', '.join(_FORMS)}")
        form, fits = _FORMS[name]
        if value is not None and not fits(value):
            raise TypeError(f"{name} must be {form}")
    for name, function in (options.get("functions") or {}).items():
        if not callable(function):
            raise TypeError(f"the host function `{name}` is not callable")


def plain_policy(source: PolicySource | None) -> Any:
    """As `plain`, but a path always names a file, though `Path("./trusted")` drops its `./`."""
    if isinstance(source, os.PathLike):
        path = os.fspath(source)
        return path if os.path.dirname(path) else os.path.join(os.curdir, path)
    if isinstance(source, Mapping) and "extends" in source:
        return plain({**source, "extends": plain_policy(source["extends"])})
    return plain(source)


def plain(value: Any) -> Any:
    """A copy with paths as text, so that a new worker gets the settings as they were given."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    return value
