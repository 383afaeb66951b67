"""The cases that every host runs."""

import json
import os
import shutil
from pathlib import Path

import pytest
from wasmtime import Engine, ExitTrap, Store, WasiConfig
from wasmtime.component import Component, Linker

from airsl_wasm import CONFINED, Directory, LuaError, Policy, Sandbox

SHARED = Path(__file__).parents[3] / "tests" / "hosts"
CASES = json.loads((SHARED / "cases.json").read_bytes())


def fail():
    raise LookupError("out of stock")


@pytest.mark.parametrize("name", CASES)
def test_the_shared_case_passes(name, tmp_path):
    expected = CASES[name]
    shutil.copytree(SHARED / "files", tmp_path, symlinks=True, dirs_exist_ok=True)
    (tmp_path / "rw").mkdir()
    policy = Policy(
        language=expected.get("language", "restricted"),
        features=expected.get("features", ()),
        memory_limit=expected.get("memory", CONFINED.memory_limit),
        instruction_limit=expected.get("instructions", CONFINED.instruction_limit),
        directories=[Directory(tmp_path / "ro"), Directory(tmp_path / "rw", writable=True)],
    )
    functions = {"host.add": lambda a, b: a + b, "host.echo": lambda x: x, "host.fail": fail}
    sandbox = Sandbox(policy, functions=functions)
    source = (SHARED / "cases" / f"{name}.lua").read_bytes()
    if "error" in expected:
        with pytest.raises(LuaError) as raised:
            sandbox.eval(source, name="case.lua", args=[str(tmp_path)])
        ran = raised.value
        assert (ran.kind, ran.line) == (expected["error"], expected.get("line"))
        assert expected["message"] in str(ran)
    else:
        ran = sandbox.eval(source, name="case.lua", args=[str(tmp_path)])
        # As JSON, because in Python True == 1 == 1.0.
        assert json.dumps(ran.value, sort_keys=True) == json.dumps(
            expected["value"], sort_keys=True
        )
    assert ran.stdout.decode() == expected.get("stdout", "")


@pytest.fixture(scope="module")
def packed():
    """`packages/check` packs the script."""
    engine = Engine()
    return engine, Component.from_file(engine, os.environ["AIRSL_PACKED"])


@pytest.mark.parametrize("expected", json.loads((SHARED / "packed.json").read_bytes()))
def test_a_packed_script_runs_under_stock_wasmtime(packed, expected, tmp_path):
    engine, component = packed
    (tmp_path / "stdin").write_bytes(expected.get("stdin", "").encode())
    wasi = WasiConfig()
    wasi.argv = ["packed.wasm", *expected["args"]]
    wasi.stdin_file = tmp_path / "stdin"
    wasi.stdout_file = tmp_path / "stdout"
    wasi.stderr_file = tmp_path / "stderr"
    store, linker = Store(engine), Linker(engine)
    store.set_wasi(wasi)
    linker.add_wasip2()
    instance = linker.instantiate(store, component)
    interface = instance.get_export_index(store, "wasi:cli/run@0.2.0")
    run = instance.get_func(store, instance.get_export_index(store, "run", interface))
    try:
        code = {"ok": 0, "err": 1}[run(store).tag]
    except ExitTrap as exited:
        code = exited.code
    assert code == expected["code"]
    assert (tmp_path / "stdout").read_bytes().decode() == expected.get("stdout", "")
    assert expected["stderr"] in (tmp_path / "stderr").read_bytes().decode()
