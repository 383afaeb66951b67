import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from airsl_wasm import TRUSTED, DeniedError, Directory, LimitError, LuaRuntimeError, Policy, Sandbox

ENDLESS_MATCH = 'string.find(("a"):rep(200), ("a-"):rep(20) .. "b")'


def assert_holds_in_a_child(check):
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(300)
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


@pytest.mark.parametrize(
    "value", [None, True, -1, 1.0, 2**63 - 1, "é\0", b"\xff", [], {"a": [{}]}, {7: "x"}]
)
def test_a_value_keeps_its_type_on_the_way_in_and_out(value):
    with Sandbox() as sandbox:
        assert sandbox.load("return { same = function(x) return x end }").value == ["same"]
        assert repr(sandbox.call("same", value).value) == repr(value)


def test_fuel_ends_a_library_call_and_the_next_run_starts_afresh():
    sandbox = Sandbox(Policy(fuel=5_000_000))
    sandbox.execute("kept = 1")
    assert sandbox.eval("return kept").value == 1
    with pytest.raises(LimitError, match="fuel limit of 5000000") as raised:
        sandbox.execute('print("go") pcall(string.find, ("a"):rep(200), ("a-"):rep(20) .. "b")')
    error = raised.value
    assert (error.kind, error.stdout, error.usage.fuel) == ("fuel", b"go\n", 5_000_000)
    assert sandbox.eval("return kept").value is None


def test_a_timeout_ends_a_library_call_and_no_other_sandboxes_run():
    patient, hasty = (
        Sandbox(Policy(instruction_limit=None, timeout=seconds)) for seconds in (600, 2)
    )
    with ThreadPoolExecutor(1) as pool:
        waiting = "local start = os.time() repeat until os.time() - start > 3 return 'done'"
        other = pool.submit(patient.eval, waiting)
        with pytest.raises(LimitError, match="time limit of 2 s") as raised:
            hasty.execute(f"kept = 1 print('go') pcall(function() {ENDLESS_MATCH} end)")
        assert (raised.value.kind, raised.value.stdout) == ("timeout", b"go\n")
        assert other.result().value == "done"
    assert hasty.eval("return kept").value is None


def test_a_forked_child_reads_files_through_old_and_new_sandboxes(tmp_path):
    (tmp_path / "f").write_text("tea")
    policy = Policy(directories=[Directory(tmp_path, "/in")])
    old = Sandbox(policy)
    old.execute("kept = airsstack.fs.read('/in/f')")

    def check():
        source = "return airsstack.fs.read('/in/f'), kept"
        runs = [sandbox.eval(source) for sandbox in (old, Sandbox(policy))]
        return [run.values for run in runs] == [["tea", "tea"], ["tea", None]]

    assert_holds_in_a_child(check)


def test_a_forked_child_takes_over_a_sandbox_that_another_thread_was_running():
    entered, released = threading.Event(), threading.Event()
    functions = {"host.wait": lambda: (entered.set(), released.wait())}
    sandbox = Sandbox(Policy(fuel=None, timeout=2), functions=functions)

    def check():
        with pytest.raises(LimitError, match="time limit"):
            sandbox.execute(ENDLESS_MATCH)
        return sandbox.eval("return 6 * 7").value == 42

    with ThreadPoolExecutor(1) as pool:
        pool.submit(sandbox.call, "airsstack.host.wait")
        try:
            assert entered.wait(300)
            assert_holds_in_a_child(check)
        finally:
            released.set()


def test_usage_grows_with_the_work():
    small, large = (Sandbox().execute(f"for i = 1, {n} do end").usage for n in (10, 100_000))
    assert small.instructions < 100_000 <= large.instructions
    assert 0 < small.fuel < large.fuel


def test_a_script_sees_only_the_variables_and_directories_that_it_is_given(tmp_path):
    policy = Policy(env={"WHO": "me"}, directories=[Directory(tmp_path, "/out", writable=True)])
    source = "local a = airsstack; a.fs.write('/out/f', 'x' .. a.stdio.read()) a.stdio.error('e')"
    run = Sandbox(policy).eval(source + " return a.env.all()")
    assert (run.value, run.stderr, (tmp_path / "f").read_text()) == ({"WHO": "me"}, b"e", "x")
    with pytest.raises(DeniedError, match="none are granted"):
        Sandbox(TRUSTED).call("airsstack.fs.read", str(tmp_path / "f"))


def test_output_stops_at_its_limit_which_a_script_cannot_catch():
    sandbox = Sandbox(Policy(output_limit=5))
    with pytest.raises(LimitError, match="output limit of 5 bytes") as raised:
        sandbox.execute("while true do pcall(print, 'ab') end")
    assert raised.value.stdout == b"ab\nab"
    assert sandbox.execute("print('full')").stdout == b"full\n"


def test_a_host_function_cannot_re_enter_its_own_sandbox():
    sandbox = Sandbox(functions={"host.again": lambda: sandbox.eval("return 1")})
    with pytest.raises(LuaRuntimeError, match="already running"):
        sandbox.execute("airsstack.host.again()")


def test_a_script_cannot_catch_an_interrupt_in_a_host_function():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Sandbox(functions={"host.wait": interrupt}).execute("pcall(airsstack.host.wait)")


def test_threads_take_turns():
    sandbox = Sandbox()
    sandbox.execute("n = 0; function bump() n = n + 1; print(n); return n end")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(sandbox.call, ["bump"] * 40))
    assert sorted(run.value for run in runs) == list(range(1, 41))
    assert all(int(run.stdout) == run.value for run in runs)


def test_a_dropped_sandbox_is_freed():
    def function():
        return 1

    alive = weakref.ref(function)
    assert Sandbox(functions={"host.f": function}).call("airsstack.host.f").value == 1
    del function
    assert alive() is None


def test_bad_settings_are_refused(tmp_path):
    with pytest.raises(ValueError, match="memory_limit must be"):
        Policy(memory_limit=-1)
    with pytest.raises(ValueError, match="timeout must be"):
        Policy(timeout=float("nan"))
    with pytest.raises(ValueError, match="language must be"):
        Policy(language="most")
    with pytest.raises(ValueError, match="is not named"):
        Sandbox(functions={"price": int})
    with pytest.raises(OSError, match="cannot open the directory"):
        Sandbox(Policy(directories=[Directory(tmp_path / "absent")]))
