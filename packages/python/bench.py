"""Times the engines, each figure beside a yardstick from the same run, and beside lupa.

Name sections to run only those: call, text, engine, waits, workloads.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lupa.lua54 import LuaRuntime  # type: ignore[import-untyped, unused-ignore]

from airsl_wasm import AsyncPlugin, Engine

ECHO = "function echo(value) return value end"
WORKLOADS = Path(__file__).parents[2] / "benches" / "workloads"

Timer = Callable[[], float]


def timer(work: Callable[[], object], repeats: int = 1) -> Timer:
    def seconds_each() -> float:
        began = time.perf_counter()
        for _ in range(repeats):
            work()
        return (time.perf_counter() - began) / repeats

    return seconds_each


def medians(*timers: Timer, turns: int) -> list[float]:
    """The sides take turns, so that a busy moment falls on all of them."""
    rounds = [[measure() for measure in timers] for _ in range(turns)]
    return [statistics.median(side) for side in zip(*rounds, strict=True)]


def show(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def row(work: str, ours: float, yardstick: str, theirs: float, lupa: float | None) -> None:
    cells = [work, show(ours), yardstick, show(theirs), f"{ours / theirs:.2f}", show(lupa)]
    print("|", " | ".join(cells), "|", flush=True)


def lupa_echo() -> Callable[[object], object]:
    lua = LuaRuntime()
    lua.execute(ECHO)
    echo: Callable[[object], object] = lua.globals().echo
    return echo


def call() -> None:
    pipes = subprocess.PIPE
    with Engine() as engine, subprocess.Popen("cat", stdin=pipes, stdout=pipes) as cat:
        assert cat.stdin
        assert cat.stdout
        sink, source = cat.stdin.fileno(), cat.stdout.fileno()
        engine.execute(ECHO)
        ours, bare, lupa = medians(
            timer(partial(engine.call, "echo", 7), 1000),
            timer(lambda: (os.write(sink, b"seven"), os.read(source, 5)), 1000),
            timer(partial(lupa_echo(), 7), 1000),
            turns=21,
        )
    row("A small call", ours, "a round trip to `cat`", bare, lupa)


def json_round_trip(value: object) -> object:
    return json.loads(json.dumps(value))


def text() -> None:
    line = 'The quick brown fox said "jump", and the dog did.\n'
    with Engine({"limits": {"memory": "512MiB"}}) as engine:
        engine.execute(ECHO)
        for megabytes, turns in [(1, 51), (50, 5)]:
            value = line * (megabytes * 1_000_000 // len(line))
            assert engine.call("echo", value).value == value
            ours, theirs, lupa = medians(
                timer(partial(engine.call, "echo", value)),
                timer(partial(json_round_trip, value)),
                timer(partial(lupa_echo(), value)),
                turns=turns,
            )
            row(f"{megabytes} MB of text, in and out", ours, "a JSON round trip", theirs, lupa)


def engine() -> None:
    ours, lupa = medians(timer(lambda: Engine().close(), 100), timer(LuaRuntime, 100), turns=11)
    row("A new engine", ours, "the target", 1e-3, lupa)


def waits() -> None:
    async def together() -> float:
        source = "function wait() airsstack.host.sleep(0.1) end"
        functions = {"host.sleep": asyncio.sleep}
        async with AsyncPlugin(source, lifetime="isolated", functions=functions) as plugin:
            began = time.perf_counter()
            await asyncio.gather(*(plugin.call("wait") for _ in range(64)))
            return time.perf_counter() - began

    [ours] = medians(lambda: asyncio.run(together()), turns=5)
    row("64 calls that each wait 100 ms", ours, "the target", 0.3, None)


def under_command(script: Path) -> float:
    """The time in the command's report, which leaves its start out."""
    with tempfile.NamedTemporaryFile() as report:
        command = [sys.executable, "-m", "airsl_wasm", "run", "--report", report.name, str(script)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return float(json.loads(Path(report.name).read_text())["wall_ms"]) / 1000


def under_engine(source: str) -> None:
    with Engine() as engine:
        engine.execute(source)


def under_lupa(source: str) -> None:
    LuaRuntime().execute(f"local print = function() end; {source}")


def workloads() -> None:
    results = []
    for script in sorted(WORKLOADS.glob("*.lua")):
        source = script.read_text()
        # Plain Lua has none of the modules.
        if "airsstack" not in source:
            ours, lupa = timer(partial(under_engine, source)), timer(partial(under_lupa, source))
            results.append(medians(ours, partial(under_command, script), lupa, turns=5))
    means = [statistics.geometric_mean(side) for side in zip(*results, strict=True)]
    row(f"{len(results)} workloads, geometric mean", means[0], "the command", means[1], means[2])


if __name__ == "__main__":
    sections = {section.__name__: section for section in (call, text, engine, waits, workloads)}
    print("| Work | Time | Against | Its time | Ratio | lupa |\n|---|---:|---|---:|---:|---:|")
    for name in sys.argv[1:] or sections:
        sections[name]()
