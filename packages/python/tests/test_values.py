import hashlib
import json
import random
from pathlib import Path

import pytest

from airsl_wasm import ConversionError, LuaRuntimeError, Policy, Sandbox

SHARED = Path(__file__).parents[3] / "tests" / "hosts"
STRINGS = json.loads((SHARED / "strings.json").read_bytes())


def loaded(**options):
    sandbox = Sandbox(functions={"host.echo": lambda value: value}, **options)
    sandbox.load((SHARED / "strings.lua").read_bytes())
    return sandbox


@pytest.fixture
def sandbox():
    return loaded()


def assert_survives(sandbox, string):
    digest = hashlib.sha256(string.encode() if isinstance(string, str) else string).hexdigest()
    assert sandbox.call("carry", string).values == [string, digest, string, {string: string}]


@pytest.mark.parametrize("length", STRINGS["lengths"])
def test_any_string_survives_both_ways(sandbox, length):
    chance = random.Random(length)
    for first in STRINGS["pieces"]:
        text = (first + "".join(chance.choices(STRINGS["pieces"], k=length)))[:length]
        assert_survives(sandbox, text)
    binary = b"\xff" + chance.randbytes(length)
    assert_survives(sandbox, binary)
    with pytest.raises(LuaRuntimeError) as raised:
        sandbox.call("raise", binary)
    assert raised.value.value == [binary]


@pytest.mark.parametrize("size", [(3 << 18) - 6, (3 << 18) - 5, (3 << 18) - 4, 5_000_000])
def test_a_value_crosses_in_pieces_whatever_its_size(sandbox, size):
    assert_survives(sandbox, b"\xff" + random.Random(size).randbytes(size - 1))


def test_a_value_near_the_memory_limit_crosses():
    text = "0123456789" * 5_000_000
    assert loaded(policy=Policy(fuel=None)).call("same", text).value == text


@pytest.mark.parametrize("items", [[None, None, 7, None, None], [None, None], [[1, None], None]])
def test_a_list_comes_back_with_its_nulls(sandbox, items):
    assert sandbox.call("same", items).value == items


def test_keep_nulls_keeps_a_key_whose_value_is_none(sandbox):
    keeping = loaded(keep_nulls=True)
    assert sandbox.call("same", {"a": None}).value == {}
    assert keeping.call("same", {"a": None}).value == {"a": None}
    assert keeping.eval("return airsstack.host.echo(nil) == airsstack.json.null").value is True


def test_values_has_every_result(sandbox):
    sources = ["return", "return nil", "return 1, nil, 'c', nil"]
    assert [sandbox.eval(source).values for source in sources] == [[], [None], [1, None, "c", None]]
    assert sandbox.execute("return 1, 2").values == []


def test_a_later_result_that_is_not_data_fails_only_values(sandbox):
    run = sandbox.eval("print('ran') return 1, { f = print }")
    assert run.value == 1
    with pytest.raises(ConversionError, match="a function has no such form at `f`") as raised:
        _ = run.values
    assert raised.value.stdout == b"ran\n"


@pytest.mark.parametrize(
    ("argument", "value"), [("{ code = 42 }", {"code": 42}), ("false", False), ("'text'", None)]
)
def test_an_error_has_the_value_that_was_raised(sandbox, argument, value):
    with pytest.raises(LuaRuntimeError) as raised:
        sandbox.execute(f"\nerror({argument})")
    assert (repr(raised.value.value), raised.value.line) == (repr(value), 2)


def test_keys_of_mixed_kinds_are_kept_or_refused_with_the_place(sandbox):
    assert sandbox.eval("return { [1] = 'a', ['1'] = 'b' }").value == {1: "a", "1": "b"}
    assert sandbox.eval("return { 1, 2, x = 3 }").value == {1: 1, 2: 2, "x": 3}
    with pytest.raises(ConversionError, match=r"True and 1 are the same in Python at `rows\[2\]`"):
        sandbox.eval("return { rows = { {}, { 'a', [true] = 'b' } } }")
    with pytest.raises(LuaRuntimeError, match=r"two keys are the same in Lua at `row\.a`"):
        sandbox.call("same", {"row": {"a": 1, b"a": 2}})
