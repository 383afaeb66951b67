"""`AsyncEngine` and `AsyncPlugin`."""

import asyncio
from contextvars import ContextVar

import pytest

from airsl_wasm import AsyncEngine, AsyncPlugin, LimitError, LuaRuntimeError, PolicyError, charge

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
