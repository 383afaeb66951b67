"""The code of docs/extensions.md."""

import json
import shutil

import pytest
from snippets import ROOT, runs

PAGE = "docs/extensions.md"


@pytest.fixture(autouse=True)
def _examples(tmp_path):
    shutil.copytree(ROOT / "examples/extensions", tmp_path / "examples/extensions")


@runs(PAGE, fire="ext fire")
def test_the_example_answers_as_the_comment_says(fire, shell):
    assert shell(fire).stdout == fire.split("# ")[1]


@runs(PAGE, entry="airsstack.ext.on", manifest="[extension]", language="lua.debug")
def test_the_manifest_and_the_entry_script_make_an_extension(
    entry, manifest, language, shell, tmp_path
):
    (tmp_path / "rates").mkdir()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/main.lua").write_text(entry)
    (tmp_path / "mine/extension.toml").write_text(manifest)
    fire = "airsl-wasm ext fire mine quote --var DATA=$PWD"
    assert shell(f"{fire} --allow-read rates", stdin='{"grams": 1200}').stdout == '{"cents":610}\n'
    assert "fs.read" in shell(fire, code=1).stderr

    (tmp_path / "ceiling.toml").write_text(
        'version = 1\nextends = "standard"\ncapabilities.fs.read = ["rates"]\n'
    )
    (tmp_path / "mine/main.lua").write_text(
        'airsstack.ext.on("quote", function() return { type(io), type(debug) } end)'
    )
    assert shell(f"{fire} --ceiling ceiling.toml").stdout == '["nil","nil"]\n'
    (tmp_path / "mine/extension.toml").write_text(language + manifest)
    assert shell(f"{fire} --ceiling ceiling.toml").stdout == '["table","table"]\n'


@runs(PAGE, exchange='> {"event"')
def test_ext_serve_answers_as_shown(exchange, shell):
    lines = exchange.splitlines()
    requests = "".join(f"{line[2:]}\n" for line in lines[::2])
    serve = "airsl-wasm ext serve examples/extensions/shipping --event quote"
    answers = shell(serve, stdin=requests).stdout.splitlines()
    for answer, shown in zip(answers, lines[1::2], strict=True):
        answer, shown = json.loads(answer), json.loads(shown[2:].replace(",…", ""))
        assert answer.pop("usage")["outcome"] == shown.pop("usage")["outcome"]
        assert answer == shown


@runs(PAGE, client="subprocess.Popen")
def test_python_can_host_an_extension(client, shell):
    shown = shell("python3 -", stdin=client).stdout
    assert shown == "{'cents': 790, 'currency': 'EUR', 'number': 1}\n"
