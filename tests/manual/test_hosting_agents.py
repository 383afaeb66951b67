"""The code of docs/agents.md."""

import json
import shutil
from contextlib import contextmanager

import pytest
from servers import json_server
from snippets import ROOT, runs

PAGE = "docs/agents.md"


@pytest.fixture
def workspace(tmp_path):
    used = shutil.ignore_patterns(".agent-data")
    return shutil.copytree(ROOT / "examples/agents", tmp_path / "examples/agents", ignore=used)


def call(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call-{tool}", "type": "function", "function": function}]}


@contextmanager
def model(*replies):
    """Gives the URL of a model that has these replies, and the requests that it has had."""
    requests, left = [], iter(replies)

    def answer(_path, _headers, request):
        requests.append(request)
        return {"choices": [{"message": {"role": "assistant", **next(left)}}]}

    with json_server(answer) as url:
        yield url, requests


def at(url, script):
    assert "http://127.0.0.1:8080" in script
    return script.replace("http://127.0.0.1:8080", url)


def add_agent(workspace, name, source):
    (workspace / "agents" / name).mkdir(parents=True)
    (workspace / "agents" / name / "agent.lua").write_text(source)


@runs(PAGE, commands="cd examples/agents")
def test_the_first_commands(commands, workspace, shell):
    replies = call("finish", summary="One is high."), call("finish", summary="It loses data.")
    with model(*replies) as (url, requests):
        shown = shell(at(url, commands)).stdout
    assert shown.endswith("Nothing new.\nOne is high.\nIt loses data.\n")
    asked = [said["content"] for said in requests[1]["messages"] if said["role"] == "user"]
    assert asked == ["Triage the inbox", "Why is that one high?"]


@runs(PAGE, agent='name = "counter"')
def test_the_counter_counts(agent, shell, tmp_path):
    add_agent(tmp_path, "counter", agent)
    with model(call("count", text="one two three"), {"content": "Three."}) as (url, requests):
        run = f"airsl-wasm agent run counter Count --model-url {url} --model m --max-iterations 4"
        assert shell(f"airsl-wasm agent check\n{run}").stdout.endswith("Three.\n")
    result = requests[1]["messages"][-1]["content"]
    assert result.startswith("3\n")
    assert "3 rounds left." in result


@runs(PAGE, post='"version": 1')
def test_the_webhook_is_sent_what_is_shown(post, workspace, shell):
    posts = []
    with (
        model({"content": "Nothing new."}) as (url, _),
        json_server(lambda _path, _headers, body: posts.append(body)) as hook,
    ):
        flags = f"--workspace {workspace} --model-url {url} --model m --webhook {hook}"
        shell(f"airsl-wasm agent run digest Sum {flags}")
    (sent,) = posts
    session = sent["session_id"]
    assert sent == json.loads(post) | {"id": sent["id"], "session_id": session, "to": [session]}


@runs(PAGE, crontab="idle_minutes")
def test_the_crontab_is_a_schedule(crontab, workspace, shell):
    (workspace / "agents/crontab.lua").write_text(crontab)
    shown = shell(f"airsl-wasm agent schedule --dry-run --workspace {workspace}").stdout
    triage, digest = shown.splitlines()
    assert "triage" in triage
    assert "09:00" in triage
    assert "digest" in digest
    assert "30" in digest


@runs(PAGE, commands="deep-research")
def test_the_grants_for_ghost_let_agents_search_and_write(commands, shell, tmp_path):
    for name in ("deep-research", "chat-reflection"):
        source = """return {
          name = "stand-in", description = "Stands in for an agent of Ghost",
          tools = { "web_search", "file_write" },
          build = function(ctx, args)
            local prompt = ctx.trigger_session_id and "Triggered." or "Asked."
            local messages = { { role = "user", content = args.prompt } }
            return { system_prompt = prompt, messages = messages }
          end,
        }"""
        add_agent(tmp_path, name, source)
    replies = (
        call("web_search", query="kettle"),
        {"content": "The steel one."},
        call("file_write", path="diary/today.md", content="Kettles."),
        {"content": "Noted."},
    )
    found = {"results": [{"title": "Steel lasts", "url": "https://example.com/", "content": ""}]}
    with model(*replies) as (url, requests), json_server(lambda *_: found) as search:
        assert "127.0.0.1:8888" in commands
        script = at(url, commands).replace("127.0.0.1:8888", search.removeprefix("http://"))
        assert shell(script).stdout == "The steel one.\nNoted.\n"
    assert "Steel lasts" in requests[1]["messages"][-1]["content"]
    assert requests[2]["messages"][0]["content"].startswith("Triggered.")
    assert (tmp_path / "diary/today.md").read_text() == "Kettles."
