"""The code of docs/events.md."""

import json
import shutil

import pytest
from snippets import ROOT, run_elsewhere, runs

PAGE = "docs/events.md"
BILLING = "config/agents/billing"
BARE_AGENT = "id: billing\nenabled: true\nscript: main.lua\nsubscriptions: []\n"

run_elsewhere(PAGE, "cd examples/orders", "tests/all/events/commands.rs")


@pytest.fixture
def write(tmp_path):
    """Copies the example project, and gives a way to replace its files."""
    shutil.copytree(ROOT / "examples/orders/config", tmp_path / "config")

    def write_file(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write_file


def until_idle(script):
    return script.replace("events serve", "events serve --until-idle")


def emit(shell, event_id, payload="A-1001"):
    shell(f"airsl-wasm events emit /orders/created --event-id {event_id} --payload '{payload}'")


def logs(shell, event_id):
    return shell(f"airsl-wasm events logs {event_id}").stdout


@runs(
    PAGE,
    eva="agent_dir:",
    agent="id: billing",
    routes="routes:",
    handler='ctx.emit("/billing/charged"',
    policy="[capabilities]",
    serve="--kv state.db",
)
def test_the_files_make_a_project(eva, agent, routes, handler, policy, serve, write, shell):
    write("config/eva.yaml", eva)
    write("config/routes/topics.yaml", routes)
    write(f"{BILLING}/agent.yaml", agent)
    write(f"{BILLING}/main.lua", handler)
    write(f"{BILLING}/policy.toml", policy)
    assert shell("airsl-wasm events validate").stderr == ""
    emit(shell, "order-1")
    shell(until_idle(serve))
    shown = logs(shell, "order-1")
    assert "inventory: handled" in shown
    echo = json.loads(shown.split("billing: handled: charged\n    info: ")[1])
    assert echo == {"echo": '{"order":"A-1001"}'}
    assert "/billing/charged" in shell("airsl-wasm events inspect").stdout


@runs(PAGE, handler="kv.increment", serve="--kv state.db")
def test_a_handler_uses_the_grants_of_its_worker(handler, serve, write, shell):
    write(f"{BILLING}/main.lua", handler)
    for event_id in ("order-1", "order-2"):
        emit(shell, event_id, '{"customer": "acme"}')
    shell(until_idle(serve))
    assert "billing: handled: order number 2" in logs(shell, "order-2")


@runs(PAGE, eva="extensions:", agent="policy: confined", entry="airsstack.ext.on")
def test_an_extension_provides_a_capability(eva, agent, entry, write, shell):
    write("config/eva.yaml", eva)
    write(f"{BILLING}/agent.yaml", BARE_AGENT + agent)
    write("extensions/cards/main.lua", entry)
    write(
        "extensions/cards/extension.toml",
        'extension = { name = "cards", version = "1", entry = "main.lua", api = 1 }',
    )
    write(
        f"{BILLING}/main.lua",
        """function on_event(event, ctx)
          return { note = ctx.tools.call("cards.charge", { cents = 250 }).output }
        end""",
    )
    shown = shell("airsl-wasm events run /orders/created --event-id order-1").stdout
    output = json.loads(shown.split("billing: handled: ")[1].splitlines()[0])
    assert output == {"charged": 250, "key": "order-1:lua-tool:1:cards.charge"}


@runs(PAGE, delay="delay = 3600")
def test_a_delayed_event_waits_in_the_store(delay, write, shell):
    write(f"{BILLING}/agent.yaml", BARE_AGENT + "permissions: {emit: [/orders/remind]}")
    write(f"{BILLING}/main.lua", f"function on_event(event, ctx)\n{delay}return {{}} end")
    emit(shell, "order-1")
    shell("airsl-wasm events serve --until-idle")
    status = json.loads(shell("airsl-wasm events status --json", code=1).stdout)
    assert status["backlog"] == {"@delayed": 1}


@runs(PAGE, prune="events prune")
def test_retention_keeps_an_event_that_is_within_the_bounds(prune, write, shell):
    write(f"{BILLING}/main.lua", "function on_event() return {} end")
    emit(shell, "order-1")
    shell(until_idle(prune))
    assert "acked" in logs(shell, "order-1")
    shell(until_idle(prune.replace("30d", "1ms")))
    shell("airsl-wasm events logs order-1", code=1)
