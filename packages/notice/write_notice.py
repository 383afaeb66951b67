"""Prints the NOTICE that goes with the built command: the repository's, and then every crate's.

It is written for each build, and not kept, so that it cannot fall behind Cargo.lock.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LICENCE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.rs$)", re.I)
NOT_COMPILED = {"tests", "examples", "benches"}

INTRODUCTION = """\
The airsl-wasm command is also built from the Rust standard library, under the Apache License,
Version 2.0, and from the crates below. None of them has been changed. The source code of each is
on crates.io under this name and version, and you may have it under that crate's licence.

The terms that the crates carry follow the list. The terms of a crate that carries none are at
https://spdx.org/licenses/, under the name of its licence."""

# One entry of `packages` in what `cargo metadata` prints.
Crate = dict[str, Any]


def linked_crates(metadata: dict[str, Any]) -> list[Crate]:
    """Leaves out what only tests, build scripts and macros use."""
    crates = {crate["id"]: crate for crate in metadata["packages"]}
    edges = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    found: dict[str, Crate] = {}
    waiting = [metadata["resolve"]["root"]]
    while waiting:
        for edge in edges[waiting.pop()]:
            crate = crates[edge["pkg"]]
            is_normal = any(use["kind"] is None for use in edge["dep_kinds"])
            is_macro = any("proc-macro" in target["kind"] for target in crate["targets"])
            if is_normal and not is_macro and crate["id"] not in found:
                found[crate["id"]] = crate
                waiting.append(crate["id"])
    return sorted(found.values(), key=title)


def title(crate: Crate) -> str:
    return f"{crate['name']} {crate['version']}"


def terms_of(crate: Crate) -> list[str]:
    """Subdirectories count, as code that a crate has borrowed keeps its own licence there."""
    directory = Path(crate["manifest_path"]).parent
    files = {
        path
        for path in directory.rglob("*")
        if LICENCE_FILE.match(path.name)
        and path.is_file()
        and path.relative_to(directory).parts[0] not in NOT_COMPILED
    }
    if crate.get("license_file"):
        files.add(directory / crate["license_file"])
    return [path.read_text("utf-8-sig", "replace").strip("\n") for path in sorted(files)]


def heading(text: str) -> str:
    return f"{text}\n{'-' * len(text)}"


def describe(crates: list[Crate]) -> str:
    listing = []
    # By its words, so that texts which differ only in layout are printed once.
    texts: dict[str, str] = {}
    carriers: defaultdict[str, list[str]] = defaultdict(list)
    for crate in crates:
        terms = terms_of(crate)
        if not (crate["license"] or terms):
            sys.exit(f"write_notice: {title(crate)} has no licence, so it cannot be shipped")
        listing.append(f"{title(crate)}: {crate['license'] or 'see its terms below'}")
        credits = [crate["repository"], *([] if terms else crate["authors"])]
        listing += [f"    {credit}" for credit in credits if credit]
        for text in terms:
            words = " ".join(text.split())
            texts.setdefault(words, text)
            if title(crate) not in carriers[words]:
                carriers[words].append(title(crate))
    sections = [heading("The crates in the command"), INTRODUCTION, "\n".join(listing)]
    for words, text in texts.items():
        sections += [heading("Terms of these crates"), "\n".join(carriers[words]), text]
    return "\n\n".join(sections) + "\n"


def main() -> None:
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], cwd=ROOT, text=True).strip()
    command = ["cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}"]
    crates = linked_crates(json.loads(subprocess.check_output(command, cwd=ROOT)))
    sys.stdout.buffer.write((ROOT / "NOTICE").read_bytes() + b"\n" + describe(crates).encode())


if __name__ == "__main__":
    main()
