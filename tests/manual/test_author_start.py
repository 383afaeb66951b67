"""The README, and the pages on getting started, the command line, linting and testing."""

import json
import re

from snippets import ROOT, cannot_run, run_elsewhere, runs

START = "docs/getting-started.md"
LINTING = "docs/linting.md"
TESTS = "docs/writing-tests.md"

run_elsewhere("README.md", "from airsl_wasm import", "packages/check")
run_elsewhere("README.md", "airsl-wasm/node", "packages/check")
cannot_run(START, "cargo install", "it builds with cargo")
for name in ("path_test.lua", "assertions_test.lua", "stand_ins_test.lua"):
    run_elsewhere(TESTS, f"-- {name}", "tests/all/test_command/library.rs")


def command_and_output(session):
    return session.removeprefix("$ ").split("\n", 1)


@runs("README.md", session="while true do")
def test_the_hostile_script_is_stopped_as_shown(shell, session):
    command, shown = command_and_output(session)
    assert shell(command, code=1).stderr == shown


@runs("README.md", commands="cargo test")
def test_the_main_command_summarizes_the_manual(shell, commands):
    """The binary under test takes the place of cargo's build, and CI runs `cargo test` itself."""
    [arguments] = re.findall(r"^cargo run --release -- (.*)", commands, re.M)
    summary = json.loads(shell(f"cd '{ROOT}'; airsl-wasm {arguments}").stdout)
    sizes = [page.stat().st_size for page in (ROOT / "docs").rglob("*.md")]
    assert summary["md"] == {"files": len(sizes), "bytes": sum(sizes)}


@runs(START, command="airsl-wasm doctor")
def test_doctor_ends_with_where_the_code_is(shell, command):
    rows = shell(command).stdout.splitlines()
    assert "Lua 5.4" in rows[1]
    assert rows[-1].lstrip().startswith("native code:")


@runs(
    START,
    start="init script",
    refused="$ airsl-wasm run main.lua",
    granted="--allow-read data",
    test_file="-- empty_test.lua",
    run_tests="--coverage",
)
def test_the_first_project(shell, tmp_path, start, refused, granted, test_file, run_tests):
    started = shell(start).stdout

    command, shown = command_and_output(refused)
    refusal = shell(f"cd orders; {command}", code=1).stderr
    assert refusal == shown.replace("/home/you", str(tmp_path.resolve()))

    report = shell(f"cd orders; {granted}").stdout
    assert report.strip()
    assert started.endswith(report)

    (tmp_path / "orders/empty_test.lua").write_text(test_file)
    tested = shell(f"cd orders; {run_tests}").stdout
    assert "has_no_totals_without_orders" in tested
    assert " 0 failed" in tested
    assert re.search(r"^SF:.*report\.lua$", (tmp_path / "orders/lcov.info").read_text(), re.M)


@runs(START, command="--timeout 100ms")
def test_the_timeout_stops_the_loop(shell, command):
    stats = shell(command, code=1).stderr
    assert re.search(r"^outcome: +timeout$", stats, re.M)
    assert re.search(r"^fuel: +[1-9]", stats, re.M)


@runs("docs/cli.md", shown="airsl: s.lua:2")
def test_an_error_on_a_terminal_shows_its_line(shell, tmp_path, shown):
    (tmp_path / "s.lua").write_text("function inner()\n  return nil + 1\nend\ninner()\n")
    on_a_terminal = "NO_COLOR=1 script --quiet --return --command 'airsl-wasm run s.lua' /dev/null"
    assert shell(on_a_terminal, code=1).stdout.endswith(shown)


@runs(LINTING, session="$ airsl-wasm check", report='"findings"')
def test_the_misspelt_function_is_reported_as_shown(shell, tmp_path, session, report):
    (tmp_path / "main.lua").write_text("local n = 1\nprint(airsstack.json.encod(n))\n")
    command, shown = command_and_output(session)
    assert shell(f"{command} 2>&1", code=1).stdout == shown
    assert json.loads(shell(f"{command} --json", code=1).stdout) == json.loads(report)


@runs(LINTING, script="airsl-lint: ignore")
def test_the_comments_silence_both_findings(shell, tmp_path, script):
    def rules(source, code):
        (tmp_path / "main.lua").write_text(source)
        report = json.loads(shell("airsl-wasm check --lint --json main.lua", code=code).stdout)
        return [finding["rule"] for finding in report["findings"]]

    assert rules(script, 0) == []
    assert rules(re.sub("--.*", "", script), 1) == ["refused", "undefined-global"]


@runs(TESTS, commands="init extension")
def test_a_new_extension_passes_its_tests(shell, commands):
    assert re.search(r"\b[1-9]\d* passed, 0 failed", shell(commands).stdout)
