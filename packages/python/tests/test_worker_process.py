"""The worker as a process: how it is found, how it dies, and that it holds nobody up."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

SHIPPING = Path(__file__).parents[3] / "examples" / "extensions" / "shipping"
PRELUDE = """
import asyncio, os, signal, threading, time
from pathlib import Path
from airsl_wasm import *

def worker_id():
    [child] = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    return int(child)
"""


def run_program(body, **env):
    """Waits for the worker too, since it shares the program's stderr."""
    program = [sys.executable, "-W", "error::ResourceWarning", "-c"]
    ran = subprocess.run(
        [*program, PRELUDE + textwrap.dedent(body)],
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout


def test_when_the_worker_dies_its_calls_fail_and_the_next_call_starts_another():
    printed = run_program("""
        def kill():
            os.kill(worker_id(), signal.SIGKILL)

        account = FuelAccount(50_000_000)
        plugin = Plugin("n = 1", account=account, functions={"host.kill": kill})
        plugin.reload("n = 2")
        engine, awaited = Engine(), AsyncPlugin("n = 4")
        engine.execute("n = 3")
        asyncio.run(awaited.execute("n = 5"))
        try:
            plugin.execute("airsstack.host.kill(); while true do end")
        except WorkerError as error:
            print("killed by signal 9" in str(error))
        print(plugin.eval("return n").value, engine.eval("return n").value)
        print(asyncio.run(awaited.eval("return n")).value)
        left = account.balance
        try:
            plugin.execute("while true do end")
        except LimitError as error:
            print(error.kind, error.usage.fuel == left)
    """)
    assert printed == "True\n2 None\n4\naccount True\n"


def test_a_worker_that_died_while_idle_fails_no_call():
    printed = run_program("""
        engine = Engine()
        os.kill(worker := worker_id(), signal.SIGKILL)
        while Path(f"/proc/{worker}").exists():
            time.sleep(0.01)
        print(engine.eval("return 7").value)
    """)
    assert printed == "7\n"


def test_a_new_worker_reads_an_extension_again_and_has_no_recording(tmp_path):
    shutil.copytree(SHIPPING, tmp_path / "shipping")
    printed = run_program(f"""
        root = Path({str(tmp_path)!r})
        plugin = Plugin(extension=root / "shipping", events=["quote"], record=True)
        (root / "shipping/main.lua").write_text("n = 2")
        os.kill(worker := worker_id(), signal.SIGKILL)
        while Path(f"/proc/{{worker}}").exists():
            time.sleep(0.01)
        try:
            plugin.save_recording(root / "calls.rec")
        except WorkerError as error:
            print(error)
        print(plugin.eval("return n").value)
    """)
    assert printed == "the recording was lost with the worker that held it\n2\n"


def test_ctrl_c_stops_the_call_and_no_other_engine():
    printed = run_program("""
        def interrupt_soon():
            threading.Timer(0.05, os.killpg, [0, signal.SIGINT]).start()

        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        other = Engine()
        other.execute("n = 1")
        engine = Engine({"limits": {"instructions": "none"}}, functions={"host.go": interrupt_soon})
        try:
            engine.execute("airsstack.host.go(); while true do end")
        except KeyboardInterrupt:
            print(engine.eval("return 2").value, other.eval("return n").value)
    """)
    assert printed == "2 1\n"


def test_a_forked_child_gets_a_worker_of_its_own():
    printed = run_program("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        plugin = Plugin("n = 1", account=FuelAccount(10**9))
        plugin.execute("n = 2")
        started = threading.Event()
        busy = Engine({"limits": {"instructions": "none"}}, functions={"host.go": started.set})
        spin = "airsstack.host.go(); while true do end"
        threading.Thread(target=busy.execute, args=[spin], daemon=True).start()
        started.wait()
        if os.fork() == 0:
            print(plugin.eval("return n").value, busy.eval("return 3").value)
            raise SystemExit
        os.wait()
        print(plugin.eval("return n").value)
    """)
    assert printed == "1 3\n2\n"


def test_engines_that_are_collected_give_their_places_back():
    assert run_program("print(len([Engine().eval('return 1') for _ in range(2500)]))") == "2500\n"


def test_a_command_that_is_missing_or_wrong_is_named():
    body = """
        try:
            Engine()
        except WorkerError as error:
            print(error)
    """
    missing = run_program(body, AIRSL_WASM_BIN="", PATH="/nowhere")
    assert missing.startswith("cannot find the airsl-wasm command")
    assert run_program(body, AIRSL_WASM_BIN="/nowhere/x").startswith("cannot start `/nowhere/x`")
    assert run_program(body, AIRSL_WASM_BIN="false") == "the worker (`false`) exited with code 1\n"


def test_ctrl_c_and_the_workers_death_end_the_wait_for_an_async_function():
    printed = run_program("""
        async def hang(process, number):
            threading.Timer(0.05, os.kill, [process, number]).start()
            await asyncio.Event().wait()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        engine = Engine(functions={"host.hang": hang})
        for target in ((os.getpid(), signal.SIGINT), (worker_id(), signal.SIGKILL)):
            try:
                engine.call("airsstack.host.hang", *target)
            except (KeyboardInterrupt, WorkerError) as error:
                print(type(error).__name__, engine.eval("return 1").value)
    """)
    assert printed == "KeyboardInterrupt 1\nWorkerError 1\n"
