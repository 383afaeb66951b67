"""Both ends of the protocol, against the official Python SDK."""

import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

BINARY = os.environ["AIRSL_WASM"]
ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/mcp"
SERVERS = ["--servers", str(EXAMPLE / "mcp.json")]
POLICY = ["--policy", str(EXAMPLE / "assistant.toml")]
SCRIPT = (EXAMPLE / "revenue.lua").read_text()
EXTENSION = {
    "extension.toml": """
        [extension]
        name = "maths"
        version = "1"
        entry = "main.lua"
        api = 1
        [events.double]
        input = { required = ["n"], properties.n.type = "integer" }
        output = { required = ["twice"], properties.twice.type = "integer" }
    """,
    "main.lua": "airsstack.ext.on('double', function(given) return { twice = 2 * given.n } end)",
}

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def over_stdio(directory, mode):
    (directory / "maths").mkdir()
    for name, text in EXTENSION.items():
        (directory / "maths" / name).write_text(text)
    args = ["mcp", *POLICY, *SERVERS, "--extensions", str(directory)]
    command = StdioServerParameters(command=BINARY, args=args, env=dict(os.environ))
    async with Client(command, mode=mode) as client:
        yield client


@asynccontextmanager
async def over_http(directory, mode):
    (directory / "tenants").mkdir()
    (directory / "tenants/acme.toml").write_text((EXAMPLE / "assistant.toml").read_text())
    args = [BINARY, "serve", "--policy-dir", "tenants", "--listen", "127.0.0.1:0", *SERVERS]
    with subprocess.Popen(args, cwd=directory, stderr=subprocess.PIPE, text=True) as service:
        try:
            base = service.stderr.readline().removeprefix("listening on ").strip()
            tenant = f"{base}/v1/tenants/acme"
            token = (directory / "operator.token").read_text().strip()
            async with httpx2.AsyncClient(timeout=120, trust_env=False) as http:
                http.headers["Authorization"] = f"Bearer {token}"
                token = (await http.post(f"{tenant}/tokens")).json()["token"]
                http.headers["Authorization"] = f"Bearer {token}"
                stored = await http.put(f"{tenant}/plugins/maths", json={"files": EXTENSION})
                stored.raise_for_status()
                transport = streamable_http_client(f"{tenant}/mcp", http_client=http)
                async with Client(transport, mode=mode) as client:
                    yield client
        finally:
            service.terminate()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("connect", [over_stdio, over_http])
async def test_the_sdk_lists_and_calls_the_tools(connect, mode, tmp_path):
    async with connect(tmp_path, mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == ["run_lua", "lua_reference", "maths__double"]
        assert "tools shop.list_*" in tools["run_lua"].description

        ran = await client.call_tool("run_lua", {"source": "x = 6 print('hi')", "session": "a"})
        assert (ran.is_error, ran.structured_content["stdout"]) == (False, "hi\n")
        ran = await client.call_tool("run_lua", {"source": "return x * 7", "session": "a"})
        assert ran.structured_content["values"] == [42]

        source = "\nairsstack.tools.shop.refund{order_id = 1}"
        refused = await client.call_tool("run_lua", {"source": source})
        error = refused.structured_content["error"]
        assert (refused.is_error, error["kind"], error["line"]) == (True, "denied", 2)

        listed = (await client.call_tool("lua_reference", {"topic": "tools"})).content[0].text
        assert "airsstack.tools.shop.list_orders{page?: integer}" in listed
        assert "refund" not in listed

        doubled = await client.call_tool("maths__double", {"n": 21})
        assert doubled.structured_content == {"twice": 42}


async def test_the_example_joins_two_tools_and_the_manual_has_its_bytes(tmp_path):
    shop = StdioServerParameters(command=sys.executable, args=[str(EXAMPLE / "shop.py")])
    records = {"list_orders": [], "list_customers": []}
    direct_bytes = 0
    async with Client(shop) as client:
        for tool, items in records.items():
            for page in range(1, 11):
                answer = (await client.call_tool(tool, {"page": page})).structured_content
                direct_bytes += len(json.dumps(answer, separators=(",", ":")))
                items.extend(answer["items"])
    assert [len(items) for items in records.values()] == [1000, 1000]
    country = {customer["id"]: customer["country"] for customer in records["list_customers"]}
    expected = Counter()
    for order in records["list_orders"]:
        if order["status"] == "paid":
            expected[country[order["customer_id"]]] += order["cents"]

    async with over_stdio(tmp_path, "auto") as client:
        ran = await client.call_tool("run_lua", {"source": SCRIPT})
    assert json.loads(ran.structured_content["stdout"]) == expected

    # The line of usage varies by a few digits.
    result_bytes = round(len(ran.content[0].text), -1)
    manual = (ROOT / "docs/mcp.md").read_text()
    assert f"| 20 | {direct_bytes:,} |" in manual
    written = manual.split(f"a script of {len(SCRIPT)} bytes | 1 | about ")[1].split(" ")[0]
    assert abs(int(written) - result_bytes) <= 10


@pytest.fixture
def shop_over_http():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, EXAMPLE / "shop.py", str(port)]) as shop:
        while shop.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        assert shop.poll() is None
        yield f"http://127.0.0.1:{port}/mcp"
        shop.kill()


def test_lua_calls_a_server_of_the_sdk_over_both_transports(shop_over_http, tmp_path):
    (tmp_path / "mcp.json").write_text(
        json.dumps({"mcpServers": {"shop": {"type": "http", "url": shop_over_http}}})
    )
    source = SCRIPT + "print(select(2, pcall(shop.list_orders, {page = 11})).message)"
    outputs = [
        subprocess.check_output([BINARY, "run", *POLICY, *servers, "-e", source], text=True)
        for servers in (SERVERS, ["--servers", tmp_path / "mcp.json"])
    ]
    assert outputs[0] == outputs[1]
    revenue, failure = outputs[0].splitlines()
    assert sum(json.loads(revenue).values()) == sum(
        500 + n * n % 9973 for n in range(1, 1001) if n % 9
    )
    assert failure.endswith("pages run from 1 to 10")
