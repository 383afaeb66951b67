"""The code of docs/mcp.md."""

import json
import shlex
import shutil
import sys
from contextlib import contextmanager
from urllib.request import Request, urlopen

from servers import address_of, background, json_server, start_service
from snippets import ROOT, runs

PAGE = "docs/mcp.md"
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "manual", "version": "1"},
}
SIX_SEVENS = {"name": "run_lua", "arguments": {"source": "return 6 * 7"}}


def request(method, params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


@contextmanager
def over_stdio(command, directory):
    with background(command, directory) as server:

        def ask(method, params):
            print(request(method, params), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"]

        ask("initialize", HELLO)
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=server.stdin)
        yield ask


def stand_in(message, tools, credential):
    """An MCP server's answer. Each of its tools says what it was given."""
    if not message or "id" not in message:
        return None
    params = message.get("params", {})
    said = {"arguments": params.get("arguments"), "signed_in": credential.endswith("open-sesame")}
    results = {
        "initialize": {
            "protocolVersion": params.get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "stand-in", "version": "1"},
        },
        "tools/list": {"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in tools]},
        "tools/call": {"content": [], "structuredContent": said},
    }
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    if message["method"] in results:
        return {**reply, "result": results[message["method"]]}
    return {**reply, "error": {"code": -32601, "message": "no such method"}}


GITHUB = f"""#!{sys.executable} -B
import json, os, sys
sys.path.insert(0, {str(ROOT / "tests/manual")!r})
from test_hosting_mcp import stand_in

tools = ["list_issues", "get_issue", "delete_repository"]
for line in sys.stdin:
    if reply := stand_in(json.loads(line), tools, os.environ["GITHUB_PERSONAL_ACCESS_TOKEN"]):
        print(json.dumps(reply), flush=True)
"""


@runs(PAGE, configuration='"args": ["mcp"]')
def test_the_configuration_starts_a_server(configuration, tmp_path):
    lua = json.loads(configuration)["mcpServers"]["lua"]
    with over_stdio(shlex.join([lua["command"], *lua["args"]]), tmp_path) as ask:
        assert ask("tools/call", SIX_SEVENS)["structuredContent"]["values"] == [42]


@runs(PAGE, event="[events.quote]")
def test_a_declared_event_is_a_tool(event, tmp_path):
    shutil.copytree(ROOT / "examples/extensions", tmp_path / "extensions")
    with (tmp_path / "extensions/shipping/extension.toml").open("a") as manifest:
        manifest.write(event)
    with over_stdio("airsl-wasm mcp --extensions extensions", tmp_path) as ask:
        tools = {tool["name"]: tool for tool in ask("tools/list", {})["tools"]}
        assert tools["shipping__quote"]["inputSchema"]["required"] == ["grams"]
        quote = ask("tools/call", {"name": "shipping__quote", "arguments": {"grams": 1200}})
    assert quote["structuredContent"]["cents"] == 790


@runs(PAGE, configuration='"type": "http"')
def test_a_tenant_reaches_the_tools_over_http(configuration, tmp_path):
    (tmp_path / "tenants").mkdir()
    (tmp_path / "tenants/acme.toml").write_text("version = 1")

    def post(url, headers, body):
        kinds = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        with urlopen(Request(url, body.encode(), kinds | headers), timeout=120) as answer:
            return json.load(answer)

    serve = "airsl-wasm serve --policy-dir tenants --listen 127.0.0.1:0"
    with start_service(serve, tmp_path) as service:
        address = address_of(service)
        operator = {"Authorization": f"Bearer {(tmp_path / 'operator.token').read_text().strip()}"}
        token = post(f"{address}/v1/tenants/acme/tokens", operator, "{}")["token"]
        mine = configuration.replace("https://lua.example.com", address).replace("airsl_…", token)
        lua = json.loads(mine)["mcpServers"]["lua"]
        assert lua["url"].startswith(address)
        ran = post(lua["url"], lua["headers"], request("tools/call", SIX_SEVENS))
    assert ran["result"]["structuredContent"]["values"] == [42]


@runs(PAGE, servers="github-mcp-server", grants="tools.call", script="airsstack.tools.github")
def test_a_script_calls_the_granted_tools(servers, grants, script, shell, tmp_path):
    (tmp_path / "github-mcp-server").write_text(GITHUB)
    (tmp_path / "github-mcp-server").chmod(0o755)
    (tmp_path / "policy.toml").write_text(f"version = 1\n{grants}")
    (tmp_path / "main.lua").write_text(script + "print(airsstack.json.encode { issues, page })")

    def wiki(_, headers, message):
        return stand_in(message, ["get-page"], headers["Authorization"])

    assert "https://wiki.example.com" in servers
    with json_server(wiki) as url:
        (tmp_path / "mcp.json").write_text(servers.replace("https://wiki.example.com", url))
        shown = shell("""
            export PATH=$PWD:$PATH GITHUB_TOKEN=open-sesame WIKI_TOKEN=open-sesame
            airsl-wasm run --policy policy.toml --servers mcp.json main.lua
        """).stdout
    *granted, results = shown.strip().splitlines()
    assert sorted(granted) == ["get_issue", "list_issues"]
    assert json.loads(results) == [
        {"arguments": {"repo": "x"}, "signed_in": True},
        {"arguments": {"id": 7}, "signed_in": True},
    ]
