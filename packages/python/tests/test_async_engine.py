"""`AsyncEngine` and `AsyncPlugin`."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from airsl_wasm import (
    AsyncEngine,
    AsyncPlugin,
    LimitError,
    LuaError,
    LuaRuntimeError,
    PolicyError,
    charge,
)

UNLIMITED = {"limits": {"instructions": "none"}}


def test_it_opens_when_it_is_awaited_or_first_called():
    async def main():
        with pytest.raises(PolicyError):
            await AsyncEngine("absent.toml")
        engine = AsyncEngine()
        await asyncio.gather(*(engine.execute(f"s = (s or '') .. {n}") for n in range(5)))
        return engine

    engine = asyncio.run(main())
    assert asyncio.run(engine.eval("return s")).value == "01234"


def test_isolated_calls_wait_together():
    async def main():
        everyone = asyncio.Barrier(64)
        source = "function meet(n) airsstack.host.meet(); return n end"
        plugin = AsyncPlugin(source, lifetime="isolated", functions={"host.meet": everyone.wait})
        return await asyncio.gather(*(plugin.call("meet", n) for n in range(64)))

    assert [run.value for run in asyncio.run(main())] == list(range(64))


def test_a_full_pool_leaves_room_for_the_calls_of_host_functions():
    async def main():
        inner = await AsyncPlugin("function double(n) return 2 * n end", lifetime="isolated")
        arrivals, full = [], asyncio.Event()

        async def double(n):
            arrivals.append(n)
            if len(arrivals) == 256:
                full.set()
            await full.wait()
            return (await inner.call("double", n)).value

        outer = AsyncPlugin("", lifetime="isolated", functions={"host.double": double})
        return await asyncio.gather(*(outer.call("airsstack.host.double", n) for n in range(600)))

    assert [run.value for run in asyncio.run(main())] == list(range(0, 1200, 2))


def test_host_functions_run_in_the_callers_context_and_may_fail():
    request = ContextVar("request")

    async def given_up():
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    async def main():
        async def itself():
            await engine.eval("return 1")

        functions = {"host.request": request.get, "host.given_up": given_up, "host.itself": itself}
        engine = await AsyncEngine(functions=functions)
        request.set("mine")
        assert (await engine.call("airsstack.host.request")).value == "mine"
        with pytest.raises(LuaRuntimeError, match="was cancelled"):
            await engine.call("airsstack.host.given_up")
        with pytest.raises(LuaRuntimeError, match="already running"):
            await engine.call("airsstack.host.itself")

    asyncio.run(main())


def test_cancelling_the_task_stops_the_script():
    async def main():
        started = asyncio.Event()
        engine = AsyncEngine(UNLIMITED, on_output=lambda *_: started.set())
        task = asyncio.create_task(engine.execute("print(); while true do end"))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (await engine.eval("return 1")).value == 1

    asyncio.run(main())


def test_a_host_function_is_cancelled_when_its_call_is_stopped():
    async def main():
        cancelled = asyncio.Event()

        async def overspend():
            charge(10**12)
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        engine = AsyncEngine(functions={"host.overspend": overspend})
        with pytest.raises(LimitError) as caught:
            await engine.call("airsstack.host.overspend")
        assert caught.value.kind == "fuel"
        await cancelled.wait()

    asyncio.run(main())


def test_a_call_under_way_finishes_on_the_version_that_it_began_with():
    async def main():
        started, reloaded = asyncio.Event(), asyncio.Event()

        async def wait():
            started.set()
            await reloaded.wait()

        source = "function version() airsstack.host.wait(); return 1 end"
        async with AsyncPlugin(source, functions={"host.wait": wait}) as plugin:
            call = asyncio.create_task(plugin.call("version"))
            await started.wait()
            await plugin.reload("function version() return 2 end")
            assert (await plugin.call("version")).value == 2
            reloaded.set()
            assert (await call).value == 1

    asyncio.run(main())


def test_async_callbacks_are_awaited_in_order_before_the_call_ends():
    seen = []

    async def write(_, data):
        await asyncio.sleep(0.05 if data == b"1\n" else 0)
        seen.append(data)

    async def fail(_):
        await asyncio.sleep(0.05)
        raise OSError("the log is full")

    async def main():
        await AsyncEngine(on_output=write).execute("print(1); print(2); print(3)")
        assert b"".join(seen) == b"1\n2\n3\n"
        for rest in ("", "while true do end"):
            with pytest.raises(OSError, match="the log is full"):
                await AsyncEngine(UNLIMITED, audit=fail).execute(
                    f"pcall(airsstack.env.get, 'HOME'); {rest}"
                )

    asyncio.run(main())


def test_a_reload_that_is_cancelled_too_late_is_remembered():
    async def main():
        plugin = await AsyncPlugin("n = 1")
        reload = asyncio.create_task(plugin.reload("n = 2"))
        await asyncio.sleep(0)
        # This loop is held up until the worker has switched.
        while await_elsewhere(plugin.eval, "return n") != 2:
            pass
        reload.cancel()
        with pytest.raises(asyncio.CancelledError):
            await reload
        await plugin.reload()
        assert (await plugin.eval("return n")).value == 2

    def await_elsewhere(method, source):
        with ThreadPoolExecutor() as pool:
            return pool.submit(asyncio.run, method(source)).result().value

    asyncio.run(main())


def test_engines_that_call_each_other_do_not_wait_for_ever():
    async def main():
        both = asyncio.Barrier(2)

        async def ask(other):
            await both.wait()
            return (await engines[other].eval("return 'answered'")).value

        engines = [await AsyncEngine(functions={"host.ask": ask}) for _ in range(2)]
        calls = (engines[n].call("airsstack.host.ask", 1 - n) for n in range(2))
        return await asyncio.gather(*calls, return_exceptions=True)

    ends = asyncio.run(main())
    [refused] = [end for end in ends if isinstance(end, LuaRuntimeError)]
    assert "wait for ever" in str(refused)
    assert [end.value for end in ends if end is not refused] == ["answered"]


def test_what_a_host_function_leaves_running_is_a_call_of_its_own():
    async def main():
        waiting, sent, later = asyncio.Event(), asyncio.Event(), []

        async def follow_up():
            await waiting.wait()
            sent.set()
            return await engine.eval("return 7")

        async def wait():
            waiting.set()
            await sent.wait()

        def schedule():
            later.append(asyncio.create_task(follow_up()))

        engine = await AsyncEngine(functions={"host.schedule": schedule, "host.wait": wait})
        await engine.execute("airsstack.host.schedule(); airsstack.host.wait()")
        assert (await later[0]).value == 7

    asyncio.run(main())


def test_closing_stops_a_first_load_and_the_calls_that_wait_for_it():
    async def main():
        started = asyncio.Event()
        source = "print(); while true do end"
        plugin = AsyncPlugin(source, policy=UNLIMITED, on_output=lambda *_: started.set())
        calls = asyncio.gather(plugin.call("f"), plugin.call("f"), return_exceptions=True)
        await started.wait()
        await plugin.close()
        assert [error.kind for error in await calls] == ["cancelled", "cancelled"]

    asyncio.run(main())


def test_a_load_cannot_wait_for_a_call_to_its_own_plugin():
    async def main():
        functions = {"host.itself": lambda: plugin.eval("")}
        plugin = AsyncPlugin("airsstack.host.itself()", functions=functions)
        with pytest.raises(LuaRuntimeError, match="already running"):
            await plugin

    asyncio.run(main())


def test_a_call_does_not_overtake_one_that_waits_for_the_opening():
    async def main():
        engine = AsyncEngine()
        first = asyncio.create_task(engine.execute("s = 'first'"))
        await asyncio.sleep(0)
        # This loop is held up until the engine is open.
        while engine._life.worker is None:
            time.sleep(0.001)
        assert (await engine.eval("return s")).value == "first"
        await first

    asyncio.run(main())


def test_calls_do_not_wait_for_a_reload_that_began_during_the_first_load():
    async def main():
        served = asyncio.Event()
        source = "n = 0; function count() n = n + 1; return n end"
        plugin = AsyncPlugin(source, functions={"host.wait": served.wait})
        first, reload, second, last_reload = map(
            asyncio.create_task,
            (
                plugin.call("count"),
                plugin.reload("airsstack.host.wait(); n = 10"),
                plugin.call("count"),
                plugin.reload("n = 20"),
            ),
        )
        runs = [await first, await plugin.call("count"), await second]
        assert [run.value for run in runs] == [1, 3, 2]
        served.set()
        await asyncio.gather(reload, last_reload)
        assert (await plugin.eval("return n")).value == 20

    asyncio.run(main())


class HeldLoad:
    """A plugin whose first load waits, on a thread of its own, until it is released."""

    def __init__(self, pool):
        self.loads = 0
        self.plugin = AsyncPlugin(
            "airsstack.host.load(); n = 1", functions={"host.load": self.load}
        )
        self.started, self.released = threading.Event(), asyncio.Event()
        self.first = pool.submit(asyncio.run, self.call())
        self.started.wait()

    async def call(self):
        self.task = asyncio.current_task()
        return await self.plugin.eval("return n")

    async def load(self):
        self.loads += 1
        if self.loads == 1:
            self.started.set()
            await self.released.wait()

    async def call_during(self, action):
        """Makes a call that has to wait, and then runs `action` on the thread that loads."""
        call = asyncio.create_task(self.plugin.eval("return n"))
        await asyncio.sleep(0)
        self.task.get_loop().call_soon_threadsafe(action)
        return (await call).value


def test_threads_share_one_first_load():
    async def main():
        async def loaded():
            return (await held.plugin).loaded

        return await asyncio.gather(loaded(), held.call_during(held.released.set))

    with ThreadPoolExecutor() as pool:
        held = HeldLoad(pool)
        loaded, value = asyncio.run(main())
    assert (held.first.result().value, value, held.loads) == (1, 1, 1)
    assert loaded.usage.fuel > 0


def test_another_thread_takes_over_a_first_load_that_is_cancelled():
    with ThreadPoolExecutor() as pool:
        held = HeldLoad(pool)
        assert asyncio.run(held.call_during(held.task.cancel)) == 1
    assert held.task.cancelled()
    assert held.loads == 2


def test_closing_stops_the_calls_of_other_threads_that_wait_for_a_first_load():
    with ThreadPoolExecutor() as pool:
        held = HeldLoad(pool)
        with pytest.raises(LuaError) as caught:
            asyncio.run(held.call_during(lambda: asyncio.create_task(held.plugin.close())))
    assert (caught.value.kind, held.first.exception().kind) == ("cancelled", "cancelled")
    assert held.loads == 1


def test_a_first_load_on_a_loop_that_has_stopped_is_taken_over():
    started = asyncio.Event()

    async def load():
        if not started.is_set():
            started.set()
            await asyncio.Event().wait()
        with pytest.raises(LuaError, match="already running"):
            await plugin.eval("")

    plugin = AsyncPlugin("airsstack.host.load(); n = 1", functions={"host.load": load})
    with asyncio.Runner() as stopped:
        first = stopped.get_loop().create_task(plugin.eval("return n"))
        stopped.run(started.wait())
        with ThreadPoolExecutor() as pool:
            assert pool.submit(asyncio.run, plugin.eval("return n")).result().value == 1
        first.cancel()
