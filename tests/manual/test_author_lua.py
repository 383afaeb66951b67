"""The pages on the Lua API, standard Lua and reproducible runs."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from snippets import ROOT, cannot_run, runs

API = "docs/lua-api.md"
STANDARD = "docs/standard-lua.md"
REPRODUCIBLE = "docs/reproducible-runs.md"
RATES = b'{"EUR": 0.92}'

cannot_run(STANDARD, "luarocks install", "it needs the internet")


@pytest.fixture
def api():
    """A loopback server to take the place of api.example.com: its address, and what it is sent."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            requests.append((self.command, self.path, body))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(RATES)

        def do_POST(self):
            self.do_GET()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", requests
        server.shutdown()


def aimed_at(address, text):
    return text.replace("https://", "http://").replace("api.example.com", address)


@runs(API, script="airsstack.http.request")
def test_the_request_is_sent(shell, api, script):
    address, requests = api
    done = shell(f"airsl-wasm run --allow-net {address} -", stdin=aimed_at(address, script))
    assert done.stdout == f"200\tapplication/json\t{len(RATES)}\n"
    assert requests == [("POST", "/orders?dry_run=true", b'{"item":"tea"}')]


@runs(API, script="csv.rows")
def test_the_rows_are_printed(shell, tmp_path, script):
    (tmp_path / "sales.csv").write_text("region,amount\nNorth,1.50\nSouth,2\n")
    done = shell("airsl-wasm run --allow-read sales.csv -", stdin=script)
    assert done.stdout == "North\t1.50\nSouth\t2\n"


@runs(API, script="decimal.new")
def test_the_total_is_the_one_in_the_comment(shell, script):
    assert shell("airsl-wasm run -", stdin=script).stdout == script.split("-- ")[1]


@runs(API, settings="workspace.library")
def test_the_editor_settings_name_the_annotations(shell, tmp_path, settings):
    shell("airsl-wasm types -o .types")
    [library] = json.loads(settings)["workspace.library"]
    names = sorted(file.name for file in (tmp_path / library).iterdir())
    assert names == ["airsstack.lua", "airsstack.test.lua"]


@runs(API, command="completions bash")
def test_bash_completes_a_command(shell, command):
    complete = """
        set +eu
        read -r completer < <(complete -p airsl-wasm | grep -oP '(?<=-F )\\S+')
        COMP_WORDS=(airsl-wasm doc) COMP_CWORD=1
        "$completer" airsl-wasm doc airsl-wasm
        echo "${COMPREPLY[@]}"
    """
    assert shell(command + complete).stdout == "doctor\n"


@runs(STANDARD, command="/usr/share/lua/5.4")
def test_a_library_that_is_laid_out_as_debians_loads(shell, tmp_path, command):
    for version in ("5.1", "5.4"):
        (tmp_path / "lua" / version).mkdir(parents=True)
    (tmp_path / "lua/5.1/greeting.lua").write_text("return 'hello'")
    (tmp_path / "lua/5.4/greeting.lua").symlink_to("../5.1/greeting.lua")
    (tmp_path / "job.lua").write_text("print((require 'greeting'))")
    assert shell(command.replace("/usr/share/", "")).stdout == "hello\n"


@runs(STANDARD, command="--lib rocks")
def test_a_library_in_a_luarocks_tree_loads(shell, tmp_path, command):
    shell("mkdir -p data rocks/share/lua/5.4; echo tea >data/order")
    (tmp_path / "rocks/share/lua/5.4/slurp.lua").write_text(
        "return function(path) return io.open(path):read('a') end"
    )
    (tmp_path / "job.lua").write_text("io.write(require('slurp')('data/order'))")
    assert shell(command).stdout == "tea\n"


@runs(STANDARD, policy="lua.debug")
def test_the_policy_takes_away_only_debug(shell, tmp_path, policy):
    (tmp_path / "policy.toml").write_text(policy)
    script = "print(debug ~= nil, require('cjson').encode { 1 })"
    assert shell("airsl-wasm run --policy standard -", stdin=script).stdout == "true\t[1]\n"
    assert shell("airsl-wasm run --policy policy.toml -", stdin=script).stdout == "false\t[1]\n"


@runs(REPRODUCIBLE, command="--deterministic")
def test_a_deterministic_run_repeats(shell, tmp_path, command):
    (tmp_path / "report.lua").write_text("print(os.date('%F %R'), airsstack.random.uuid())")
    first = shell(command).stdout
    assert first.startswith("2024-05-01 12:00\t")
    assert shell(command).stdout == first
    assert shell(command.replace("--seed 7", "--seed 8")).stdout != first


@runs(REPRODUCIBLE, commands="--record bug.rec")
def test_a_replay_prints_the_same_and_sends_nothing(shell, tmp_path, api, commands):
    address, requests = api
    shutil.copytree(ROOT / "examples/fetch", tmp_path / "examples/fetch")
    assert shell(aimed_at(address, commands)).stdout == "EUR 0.92, from the server\n" * 2
    assert requests == [("GET", "/rates", b"")]


@runs(REPRODUCIBLE, session="--script edited.lua")
def test_the_edited_script_diverges_as_shown(shell, tmp_path, session):
    script = "print('start')\nairsstack.kv.increment('a')\n"
    (tmp_path / "main.lua").write_text(script)
    (tmp_path / "edited.lua").write_text(script.replace("increment", "delete"))
    shell("airsl-wasm run --kv state.db --record run.rec main.lua")
    command, shown = session.removeprefix("$ ").split("\n", 1)
    assert shell(f"{command} 2>&1", code=1).stdout == shown
