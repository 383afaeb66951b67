"""Installing, releasing, and the hosts other than the command."""

import hashlib
import os
import shutil
import subprocess
import tarfile
from urllib.request import urlopen

from servers import background, wait_for
from snippets import ROOT, cannot_run, run_elsewhere, runs

HOSTS = "docs/other-hosts.md"
INSTALLING = "docs/installing.md"

run_elsewhere(HOSTS, "await Sandbox.create", "packages/check")
run_elsewhere(HOSTS, "with Sandbox(", "packages/check")
run_elsewhere("docs/python-and-node.md", "import asyncio", "packages/check")
run_elsewhere("docs/python-and-node.md", "airsl-wasm/node", "packages/check")
run_elsewhere("docs/worker-protocol.md", "import struct", "packages/check")

cannot_run("docs/embedding.md", "[dependencies]", "It needs a cargo build.")
cannot_run(INSTALLING, "[dependencies]", "It needs a cargo build.")
cannot_run(INSTALLING, "--path .", "It needs a cargo build. .ci/deep makes one like it.")
cannot_run(INSTALLING, "--git REPOSITORY_URL", "It needs a cargo build. .ci/deep makes one.")
cannot_run("docs/releasing.md", "release/build", "It needs a cargo build. .ci/deep makes one.")
cannot_run("docs/python-and-node.md", "packages/build", "It needs a cargo build. See .ci/deep.")


def copy_source(directory):
    """Copies what the packages are built from, so that building leaves the real tree alone."""
    wanted = ["packages", "examples/playground", "host/component", "wit", "LICENSE", "NOTICE"]
    for name in subprocess.check_output(["git", "ls-files", *wanted], cwd=ROOT, text=True).split():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, directory / name)


@runs(INSTALLING, install="sha256sum --check")
def test_an_archive_is_checked_and_unpacked(install, shell, tmp_path):
    # It has the layout that release/check requires of the real archive.
    top = tmp_path / "airsl-wasm-0.1.0-x86_64-linux"
    (top / "bin").mkdir(parents=True)
    (top / "bin/airsl-wasm").write_text(f'#!/bin/sh\nexec "{os.environ["AIRSL_WASM_BIN"]}" "$@"\n')
    (top / "bin/airsl-wasm").chmod(0o755)
    (top / "share/man/man1").mkdir(parents=True)
    (top / "LICENSE").touch()
    shell(f"airsl-wasm completions --manual {top.name}/share/man/man1")
    archive = tmp_path / f"{top.name}.tar.gz"
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(top, top.name)
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    (tmp_path / "SHA256SUMS").write_text(f"{checksum}  {archive.name}\n{checksum}  absent.whl\n")

    shown = shell(f"export HOME=$PWD/home\n{install}").stdout
    assert shown == f"{archive.name}: OK\n" + shell("airsl-wasm --version").stdout
    assert sorted(os.listdir(tmp_path / "home/.local")) == ["bin", "share"]
    assert (tmp_path / "home/.local/share/man/man1/airsl-wasm.1").exists()


@runs(HOSTS, install="pip wheel")
def test_the_python_package_is_built_and_installed(install, shell, tmp_path):
    copy_source(tmp_path)
    shell(f"python3 -m venv venv\nsource venv/bin/activate\n{install}")
    program = "from airsl_wasm import Engine; print(Engine().eval('return 6 * 7').value)"
    assert shell(f'venv/bin/python -c "{program}"').stdout == "42\n"


@runs(HOSTS, install="npm pack", pack="airsl-wasm pack")
def test_the_npm_package_is_installed_and_jco_runs_a_packed_script(install, pack, shell, tmp_path):
    copy_source(tmp_path)
    (tmp_path / "package.json").write_text("{}")
    shell("export npm_config_audit=false\n" + install.replace("path/to/", "./packages/js/"))
    (tmp_path / "answer.mjs").write_text("""
        import { Sandbox } from "airsl-wasm";
        console.log((await Sandbox.create()).eval("return 6 * 7").value);
    """)
    assert shell("node answer.mjs").stdout == "42\n"

    # There, npx finds the jco that the package has locked.
    app = tmp_path / "packages/js/app"
    app.mkdir()
    (app / "main.lua").write_text("print(arg[1], arg[2], airsstack.stdio.read())")
    assert shell(f"cd packages/js\n{pack}").stdout.endswith("first\tsecond\tsome input\n\n")


@runs(HOSTS, write="airsl-wasm component")
def test_the_component_is_written_with_its_wit(write, shell, tmp_path):
    shell(write)
    portable = ROOT / "host/component/portable.wasm"
    assert (tmp_path / "lua.wasm").read_bytes() == portable.read_bytes()
    wit = "".join(file.read_text() for file in (tmp_path / "wit").glob("*.wit"))
    for interface in ("sandbox", "extended", "bulk", "embedder"):
        assert f"interface {interface} " in wit


@runs(HOSTS, start="npm start")
def test_the_playground_is_served(start, tmp_path):
    copy_source(tmp_path)
    script = f"export NO_COLOR=1 npm_config_audit=false\n{start.strip()} -- --host 127.0.0.1"
    with background(script, tmp_path) as vite:
        url = wait_for(vite, r"Local: +(http://\S+)")
        with urlopen(url, timeout=120) as page:
            assert "src/main.ts" in page.read().decode()
        # Vite serves a module only if it finds what the module imports.
        with urlopen(f"{url}src/run.ts", timeout=120) as module:
            assert "packages/js/dist/index.js" in module.read().decode()
