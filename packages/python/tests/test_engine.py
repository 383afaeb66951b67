"""`Engine` and `Plugin`, against the command that `AIRSL_WASM_BIN` names."""

import asyncio
import contextvars
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from airsl_wasm import (
    PURE,
    ConfigError,
    ConversionError,
    DeniedError,
    Engine,
    ExitError,
    FuelAccount,
    LimitError,
    LuaError,
    LuaRuntimeError,
    LuaSyntaxError,
    Plugin,
    Policy,
    PolicyError,
    Sandbox,
    SandboxError,
    charge,
)

SHIPPING = Path(__file__).parents[3] / "examples" / "extensions" / "shipping"
UNLIMITED = {"limits": {"instructions": "none"}}
COUNTER = """
  local n = 0
  return { next = function() n = n + 1; return n end, spin = function() while true do end end }"""


def test_it_has_the_methods_and_results_of_sandbox_and_the_whole_report():
    engine = Engine({"limits": {"timeout": "1m"}})
    source = "print(arg[1], airsstack.stdio.read()); return 1, nil, 'x'"
    run = engine.eval(source, args=["a"], stdin="b")
    assert (run.value, run.values, run.stdout) == (1, [1, None, "x"], b"a\tb\n")
    usage = run.usage
    assert (usage.outcome, usage.output_bytes, usage.limits["timeout_ms"]) == ("ok", 4, 60_000)
    assert min(usage.fuel, usage.instructions, usage.peak_memory, usage.wall_ms) > 0
    assert engine.execute("x = 5; return print").values == []
    assert engine.load("return { add = function(n) return x + n end }").value == ["add"]
    assert engine.call("add", 2).value == 7
    partly = engine.eval("return 1, print")
    assert partly.value == 1
    with pytest.raises(ConversionError):
        _ = partly.values
    engine.close()
    assert engine.eval("return x").values == [None]


def test_values_come_back_as_they_went():
    engine = Engine()
    values = [2**63 - 1, -(2**63), 1.0, b"\xff\0", [None, 7, None], {1: "a", "1": []}, 8, 9, 10]
    assert engine.call("select", 1, *values).values == values
    for length in (4000, 4096, 20_000, 3_000_000):
        text = "\ufeff" + "é" * length
        assert engine.call("select", 1, text).value == text
    assert Engine(keep_nulls=True).call("select", 1, {"a": None}).value == {"a": None}
    with pytest.raises(ConversionError, match="arguments"):
        engine.call("select", 1, 2**63)


@pytest.mark.parametrize(
    ("source", "kind", "fields"),
    [
        ("return +", LuaSyntaxError, {"kind": "syntax", "file": "s.lua", "line": 1}),
        ("print(1)\nerror({ n = 4 })", LuaRuntimeError, {"line": 2, "value": {"n": 4}}),
        ("airsstack.env.get('HOME')", DeniedError, {"kind": "denied"}),
        ("airsstack.proc.exit(3)", ExitError, {"code": 3}),
        ("while true do end", LimitError, {"kind": "fuel", "line": 1}),
        ("print(('x'):rep(20))", LimitError, {"kind": "output", "stdout": b"x" * 10}),
    ],
)
def test_failures_have_the_classes_of_sandbox(source, kind, fields):
    with pytest.raises(kind) as caught:
        Engine({"limits": {"fuel": 5_000_000, "output": 10}}).eval(source, name="s.lua")
    assert {name: getattr(caught.value, name) for name in fields} == fields
    assert caught.value.usage.fuel > 0


def test_a_timeout_stops_a_script():
    with pytest.raises(LimitError) as caught:
        Engine({"limits": {"instructions": "none", "timeout": "50ms"}}).eval("while true do end")
    assert caught.value.kind == "timeout"


def test_policies_tenants_and_ceilings_work_as_on_the_command_line(tmp_path, monkeypatch):
    Engine().close()  # The worker keeps the directory that it starts in.
    monkeypatch.chdir(tmp_path)
    (tmp_path / "acme").mkdir()
    (tmp_path / "acme/note").write_text("mine")
    for name in ("acme.toml", "ceiling.toml", "pure"):
        Path(name).write_text('version = 1\n[capabilities]\nfs.read = ["$ROOT/$TENANT"]\n')
    terms = {"tenant": "acme", "variables": {"ROOT": tmp_path}}
    mapping = {"capabilities": {"fs": {"read": [Path("acme")]}}}
    for policy in ({"policy_dir": "."}, {"policy": "acme.toml"}, {"policy": mapping}):
        engine = Engine(**policy, **terms, ceiling="ceiling.toml")
        assert engine.call("airsstack.fs.read", str(tmp_path / "acme/note")).value == "mine"
    assert Engine("pure").eval("return 1").usage.limits["memory"] == 16 << 20
    with pytest.raises(PolicyError, match="exceeds the ceiling"):
        Engine({"capabilities": {"fs": {"read": ["."]}}}, ceiling="ceiling.toml", **terms)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"policy": "absent.toml"}, PolicyError, "neither a preset"),
        ({"policy": {"limits": {"memroy": 1}}}, PolicyError, "did you mean `memory`"),
        ({"policy": {"limits": {"memory": None}}}, ConfigError, r"`limits\.memory`: it is null"),
        ({"policy": Policy()}, TypeError, "not a Policy"),
        ({"tenant": "acme"}, ConfigError, "needs a policy directory"),
        ({"functions": {"price": int}}, ConfigError, r"module\.function"),
        ({"polcy": "pure"}, TypeError, "unknown option `polcy`"),
        ({"ceiling": "absent.toml"}, PolicyError, r"absent\.toml"),
        ({"libraries": "lib"}, TypeError, "libraries must be a list of paths"),
        ({"events": "quote"}, TypeError, "events must be a list of strings"),
        ({"variables": {"N": 1}}, TypeError, "variables must be a mapping"),
        ({"audit": True}, TypeError, "audit must be callable"),
    ],
)
def test_bad_settings_are_refused(options, kind, message):
    with pytest.raises(kind, match=message):
        Engine(**options)


def test_host_functions_may_wait_raise_charge_and_call_other_engines():
    other = Engine()
    functions = {
        "host.double": lambda n: other.eval(f"return {n} * 2").value,
        "host.sleep": asyncio.sleep,
        "host.fail": lambda: 1 / 0,
        "host.unfit": object,
        "host.charge": charge,
        "host.itself": lambda: engine.eval("return 1"),
    }
    engine = Engine(functions=functions)

    def caught(name):
        return engine.eval(f"return tostring(select(2, pcall(airsstack.host.{name})))").value

    assert engine.call("airsstack.host.double", 21).value == 42
    assert engine.call("airsstack.host.sleep", 0, "woke").value == "woke"
    assert "host.fail: division by zero" in caught("fail")
    assert "serialize" in caught("unfit")
    assert "already running" in caught("itself")
    assert engine.call("airsstack.host.charge", 10**9).usage.fuel > 10**9
    with pytest.raises(LimitError) as spent:
        engine.call("airsstack.host.charge", 10**12)
    assert spent.value.kind == "fuel"
    with pytest.raises(RuntimeError, match="only inside a host function"):
        charge(1)


def test_threads_get_their_own_answers():
    shared = Engine(functions={"host.thread": threading.get_ident})
    shared.execute("n = 0; function count(x) n = n + 1; return x, airsstack.host.thread() end")

    def work(number):
        own = Engine()
        for step in range(50):
            text = f"{number} {step}" * (10_000 if step % 10 == 0 else 1)
            assert shared.call("count", text).values == [text, threading.get_ident()]
            assert own.call("tostring", text).value == text

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert shared.eval("return n").value == 400


def test_closing_stops_a_call():
    started = threading.Event()
    engine = Engine(UNLIMITED, functions={"host.start": started.set})
    with ThreadPoolExecutor() as pool:
        call = pool.submit(engine.execute, "airsstack.host.start(); while true do end")
        started.wait()
        engine.close()
        assert isinstance(error := call.exception(), SandboxError)
        assert error.kind == "cancelled"


def test_a_plugin_survives_a_breach_and_a_bad_reload():
    plugin = Plugin(f"print('loading') {COUNTER}", policy={"limits": {"instructions": 10_000}})
    assert plugin.loaded.stdout == b"loading\n"
    assert [plugin.call("next").value for _ in range(2)] == [1, 2]
    with pytest.raises(LimitError):
        plugin.call("spin")
    with pytest.raises(LuaSyntaxError):
        plugin.reload("return {")
    assert plugin.call("next").value == 1
    plugin.reload("return { next = function() return 'new' end }")
    assert plugin.call("next").value == "new"


def test_an_isolated_plugin_forgets():
    plugin = Plugin(COUNTER, lifetime="isolated")
    assert [plugin.call("next").value for _ in range(2)] == [1, 1]


def test_an_extension_loads_from_its_directory_under_its_manifest():
    plugin = Plugin(extension=SHIPPING, events=["quote"])
    run = plugin.dispatch("quote", {"grams": 1200})
    assert (run.value["cents"], run.usage.limits["memory"]) == (790, 4 << 20)
    assert plugin.dispatch("quote", {"grams": 1}).value["number"] == 2
    plugin.reload()
    assert plugin.dispatch("quote", {"grams": 1}).value["number"] == 1


def test_an_account_pays_for_every_call_and_stops_them_when_it_is_empty():
    account = FuelAccount(5_000_000)
    plugin, engine = Plugin(COUNTER, account=account), Engine(account=account)
    runs = [plugin.loaded, plugin.call("next"), engine.eval("return 1")]
    assert account.balance == 5_000_000 - sum(run.usage.fuel for run in runs)
    left = account.balance
    with pytest.raises(LimitError) as caught:
        plugin.call("spin")
    assert (caught.value.kind, caught.value.usage.fuel, account.balance) == ("account", left, 0)
    account.refill(1_000_000)
    assert plugin.call("next").value == 1
    with pytest.raises(ValueError, match="whole number"):
        account.refill(-1)


def test_output_and_audit_records_come_while_the_call_runs():
    seen = []
    engine = Engine(
        on_output=lambda stream, data: seen.append([stream, data]),
        audit=lambda record: seen.append([record.operation, record.target, record.allowed]),
        functions={"host.seen": lambda: seen},
    )
    run = engine.eval("print(1); pcall(airsstack.env.get, 'HOME'); return airsstack.host.seen()")
    assert run.value == [
        ["stdout", "1\n"],
        ["env.get", "HOME", False],
        ["host.call", "host.seen", True],
    ]
    failing = Engine(UNLIMITED, audit=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        failing.execute("pcall(airsstack.env.get, 'HOME'); while true do end")
    assert failing.eval("return 1").value == 1


@pytest.mark.parametrize("lifetime", [None, "stateful", "isolated"])
def test_a_recording_replays_with_no_host_function(tmp_path, lifetime):
    source = "function show(n) print(airsstack.host.double(n)) end"
    options = {"record": True, "functions": {"host.double": lambda n: 2 * n}}
    if lifetime:
        lua = Plugin(source, lifetime=lifetime, **options)
    else:
        lua = Engine(**options)
        lua.execute(source)
    lua.call("show", 1)
    lua.call("show", 21)
    lua.save_recording(tmp_path / "calls.rec")
    replay = [sys.executable, "-m", "airsl_wasm", "replay", tmp_path / "calls.rec"]
    assert subprocess.check_output(replay) == b"2\n42\n"
    with pytest.raises(ConfigError, match="record"):
        Engine().save_recording(tmp_path / "none.rec")


def test_a_closed_engine_has_no_recording_to_save(tmp_path):
    with Engine(record=True) as engine:
        engine.execute("print(1)")
    with pytest.raises(ConfigError, match="save before closing"):
        engine.save_recording(tmp_path / "calls.rec")
    assert not (tmp_path / "calls.rec").exists()


def test_a_recording_starts_at_the_last_reload(tmp_path):
    plugin = Plugin("print(1)", record=True)
    plugin.reload("print(2)")
    plugin.save_recording(tmp_path / "calls.rec")
    replay = [sys.executable, "-m", "airsl_wasm", "replay", tmp_path / "calls.rec"]
    assert subprocess.check_output(replay) == b"2\n"


def test_the_presets_standard_and_sealed_apply():
    assert Engine("standard").eval("return require('cjson').encode({ 1 })").value == "[1]"
    assert Engine("sealed").eval("return 1 + 1").value == 2
    with pytest.raises(DeniedError):
        Engine("sealed").execute("airsstack.stdio.write('x')")


def test_a_ceiling_lowers_the_default_policy(tmp_path):
    (tmp_path / "tight.toml").write_text('version = 1\n[limits]\nmemory = "2MiB"\n')
    assert Engine(ceiling=tmp_path / "tight.toml").eval("").usage.limits["memory"] == 2 << 20


def test_a_path_names_a_file_and_never_a_preset(tmp_path, monkeypatch):
    Engine().close()  # The worker keeps the directory that it starts in.
    monkeypatch.chdir(tmp_path)
    file = Path("./trusted")
    file.write_text('version = 1\n[limits]\nmemory = "2MiB"\n')
    for options in ({"policy": file}, {"policy": {"extends": file}}, {"ceiling": file}):
        assert Engine(**options).eval("").usage.limits["memory"] == 2 << 20


@pytest.mark.parametrize(
    ("payload", "result", "message"),
    [
        ({"a": {1: "a", "1": "b"}}, "nil", "two keys would both become `1` at `a`"),
        ({"a": [0, b"\xff"]}, "nil", r"not UTF-8 at `a\[2\]`"),
        ([float("nan")], "nil", r"not finite at `\[1\]`"),
        (None, r"{ a = '\xff' }", "not UTF-8 at `a`"),
        (None, "{ a = 1 / 0 }", "not finite at `a`"),
        (None, "{ a = { [5] = 1, ['5'] = 2 } }", "two keys .* at `a`"),
    ],
)
def test_an_event_refuses_what_json_would_change(payload, result, message):
    plugin = Plugin(f"airsstack.ext.on('e', function() return {result} end)", events=["e"])
    with pytest.raises(ConversionError if payload else LuaRuntimeError, match=message):
        plugin.dispatch("e", payload)


def test_an_event_takes_bytes_that_are_text():
    plugin = Plugin("airsstack.ext.on('e', function(value) return value end)", events=["e"])
    assert plugin.dispatch("e", {b"k": b"text", 5: None}).value == {"k": "text", "5": None}


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_async_functions_and_callbacks_are_awaited(in_a_loop):
    seen = []

    async def note(*what):
        await asyncio.sleep(0)
        seen.append(getattr(what[0], "operation", what[0]))

    async def spend():
        charge(10**9)

    def work():
        engine = Engine(on_output=note, audit=note, functions={"host.spend": spend})
        return engine.execute("print(1); airsstack.host.spend()")

    async def in_loop():
        return work()

    run = asyncio.run(in_loop()) if in_a_loop else work()
    assert (seen, run.usage.fuel > 10**9) == (["stdout", "host.call"], True)


def test_a_thread_that_is_given_the_context_cannot_wait_for_its_own_engine():
    def itself():
        with ThreadPoolExecutor() as pool:
            return pool.submit(contextvars.copy_context().run, engine.eval, "").result()

    engine = Engine(functions={"host.itself": itself})
    with pytest.raises(LuaRuntimeError, match="already running"):
        engine.call("airsstack.host.itself")


def test_runs_and_errors_can_be_pickled():
    for lua in (Engine("pure"), Sandbox(PURE)):
        for run in (lua.execute("print(1)"), lua.eval("return 1, 2")):
            copy = pickle.loads(pickle.dumps(run))
            assert (copy, copy.values) == (run, run.values)
        for source in ("print(1); while true do end", "airsstack.proc.exit(3)", "error({ 1 })"):
            with pytest.raises(LuaError) as caught:
                lua.execute(source)
            error, copy = caught.value, pickle.loads(pickle.dumps(caught.value))
            assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


@pytest.fixture(params=["outside a loop", "in a loop"])
def blocking(request):
    """Runs work that blocks, as a plain program does or as Jupyter does."""

    async def in_loop(work):
        return work()

    if request.param == "in a loop":
        return lambda work: asyncio.run(in_loop(work))
    return lambda work: work()


@pytest.mark.parametrize("kind", ["timeout", "fuel", "cancelled"])
@pytest.mark.parametrize("lifetime", [None, "stateful", "isolated"])
def test_an_async_function_is_cancelled_when_its_call_is_stopped(blocking, lifetime, kind):
    cancelled = []

    async def hang():
        if kind == "fuel":
            charge(10**12)
        if kind == "cancelled":
            lua.close()
        try:
            await asyncio.sleep(20)
        except asyncio.CancelledError:
            cancelled.append(True)
            raise

    policy = {"limits": {"timeout": "300ms" if kind == "timeout" else "1m"}}
    options = {"policy": policy, "functions": {"host.hang": hang}}
    lua = Plugin("", lifetime=lifetime, **options) if lifetime else Engine(**options)
    with pytest.raises(LuaError) as caught:
        blocking(lambda: lua.call("airsstack.host.hang"))
    assert (caught.value.kind, cancelled) == (kind, [True])
    assert lua.eval("return 1").value == 1


def test_a_cancellation_inside_an_async_function_is_a_lua_error(blocking):
    async def given_up():
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    engine = Engine(functions={"host.given_up": given_up})
    with pytest.raises(LuaRuntimeError, match="given_up: the host function was cancelled"):
        blocking(lambda: engine.call("airsstack.host.given_up"))
    assert blocking(lambda: engine.eval("return pcall(airsstack.host.given_up)")).value is False


@pytest.mark.parametrize("keep_nulls", [False, True])
def test_an_absent_payload_is_an_empty_table_and_a_null_is_json_null(keep_nulls):
    source = """airsstack.ext.on('e', function(p)
      return p == airsstack.json.null and 'null' or p.n == airsstack.json.null or p
    end)"""
    plugin = Plugin(source, events=["e"], keep_nulls=keep_nulls)
    assert plugin.dispatch("e").value == {}
    assert plugin.dispatch("e", None).value == "null"
    assert plugin.dispatch("e", {"n": None}).value is True


@pytest.mark.parametrize("between", [0, 20, 70_000])
def test_a_later_result_with_no_python_form_fails_only_values(between):
    engine = Engine()
    engine.execute(f"list = {{ {{ a = 1 }} }}; n = {between + 2}; list[n] = {{ 2, [true] = 1 }}")
    run = engine.eval("return table.unpack(list, 1, n)")
    assert run.value == {"a": 1}
    with pytest.raises(ConversionError, match=rf"same in Python at `\[{between + 2}\]`"):
        _ = run.values
    with pytest.raises(ConversionError, match=r"the result: .* same in Python at `a`"):
        engine.eval("return { a = list[n] }, 1")


@pytest.mark.parametrize("kind", [Engine, Sandbox])
@pytest.mark.parametrize(
    ("item", "error"),
    [
        ("\ud800", UnicodeEncodeError),
        ({"\ud800": 1}, UnicodeEncodeError),
        (object(), TypeError),
        (2**64, OverflowError),
    ],
)
def test_a_value_with_no_lua_form_is_refused_with_its_place(kind, item, error):
    value = {"n": 1, "a": ["x", item]}
    value["itself"] = value
    lua = kind(functions={"host.get": lambda: value})
    with pytest.raises(error, match=r" at `\[1\]\.a\[2\]`$"):
        lua.call("type", value)
    with pytest.raises(LuaRuntimeError, match=r" at `a\[2\]`"):
        lua.execute("airsstack.host.get()")
