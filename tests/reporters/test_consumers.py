"""What `test` and `init` write, as read by the programs that it is for."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from junitparser import Error, Failure, JUnitXml

BINARY = os.environ["AIRSL_WASM"]
HERE = Path(__file__).parent
SUITE = HERE / "suite"
MESSAGE = '"é" \\ <&>\n  ...\nok 9'


def run(*command: str | Path, code: int = 0, stdin: str = "") -> str:
    ran = subprocess.run(
        command, cwd=SUITE, input=stdin, capture_output=True, encoding="utf-8", check=False
    )
    assert ran.returncode == code, ran
    return ran.stdout


def report(reporter: str) -> str:
    return run(BINARY, "test", "--reporter", reporter, code=1)


def test_junitparser_finds_each_case(tmp_path: Path) -> None:
    file = tmp_path / "junit.xml"
    file.write_text(report("junit"), encoding="utf-8")
    xml = JUnitXml.fromfile(str(file))
    cases = [case for suite in xml for case in suite]
    assert [(case.name, [type(result) for result in case.result]) for case in cases] == [
        ('1 <b> & "c" # TODO\\nok 7', [Failure]),
        ("2 passes", []),
        ("3 differs \\# SKIP", [Failure]),
        ("(the file)", [Error]),
    ]
    assert cases[0].result[0].message == MESSAGE.splitlines()[0]
    assert "]]></testcase>" in str(cases[0].system_out)
    stated = (xml.tests, xml.failures, xml.errors)
    xml.update_statistics()
    assert stated == (xml.tests, xml.failures, xml.errors) == (4, 2, 1)


def test_tap_parser_finds_each_result() -> None:
    read = json.loads(run("perl", HERE / "read_tap.pl", stdin=report("tap")))
    assert (read["passed"], read["failed"], read["errors"]) == ([2], [1, 3, 4], [])
    assert read["details"][0]["message"] == MESSAGE
    assert (read["details"][1]["file"], read["details"][1]["line"]) == ("./a_test.lua", "11")


def test_prove_runs_the_command() -> None:
    prove = ["prove", "--exec", f"{BINARY} test --reporter tap --filter passes"]
    assert "Result: PASS" in run(*prove, "a_test.lua")
    assert "Result: FAIL" in run(*prove, "b_test.lua", code=1)


def test_json_gives_back_the_message() -> None:
    read = json.loads(report("json"))
    assert (read["passed"], read["failed"]) == (1, 3)
    assert read["files"][0]["tests"][0]["error"]["message"] == MESSAGE


def test_lcov_agrees_with_the_summary(tmp_path: Path) -> None:
    file = tmp_path / "lcov.info"
    printed = run(BINARY, "test", "--coverage", file, "--filter", "passes", code=1)
    assert "66.6%      2      3  price.lua (not run: 3)" in printed
    assert "(2 of 3 lines)" in run("lcov", "--summary", file)
    run("genhtml", "--output-directory", tmp_path / "html", file)
    (page,) = (tmp_path / "html").rglob("price.lua.gcov.html")
    assert "a negative count" in page.read_text(encoding="utf-8")


def warnings(project: Path, code: int) -> str:
    places = ["--logpath", str(project.parent / "log"), "--metapath", str(project.parent / "meta")]
    level = ["--checklevel", "Warning"]
    return run("lua-language-server", "--check", project, *level, *places, code=code)


@pytest.mark.parametrize("kind", ["script", "extension", "tenant"])
def test_the_editor_understands_each_start(kind: str, tmp_path: Path) -> None:
    start = tmp_path / "start"
    run(BINARY, "init", kind, start)
    warnings(start, code=0)
    (start / "wrong.lua").write_text('require("airsstack.test").within_fuel("much", print)')
    assert "wrong.lua:1:" in warnings(start, code=1)


def test_the_library_itself_draws_no_warning(tmp_path: Path) -> None:
    start = tmp_path / "start"
    run(BINARY, "init", "script", start)
    library = HERE.parent.parent / "host/cli/test/lua"
    skipped = shutil.ignore_patterns("annotations.lua")
    shutil.copytree(library, start / "airsstack/test", ignore=skipped)
    warnings(start, code=0)
