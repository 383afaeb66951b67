from pathlib import Path
from typing import Any

import pytest

from write_notice import Crate, describe, linked_crates


def crate(directory: Path, name: str, files: dict[str, str], **fields: Any) -> Crate:
    for path, text in files.items():
        (directory / name / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / name / path).write_bytes(text.encode())
    return {
        "id": name,
        "name": name,
        "version": "1.0.0",
        "license": "MIT",
        "repository": None,
        "authors": [],
        "targets": [{"kind": ["lib"]}],
        "manifest_path": str(directory / name / "Cargo.toml"),
        **fields,
    }


def test_only_crates_that_reach_the_binary_are_listed(tmp_path: Path) -> None:
    uses: dict[str, dict[str, list[str | None]]] = {
        "root": {"both": ["dev", None], "tester": ["dev"], "macro": [None]},
        "both": {"deep": [None], "builder": ["build"]},
        "macro": {"parser": [None]},
        **{name: {} for name in ["deep", "tester", "builder", "parser"]},
    }
    kinds = {name: ["proc-macro" if name == "macro" else "lib"] for name in uses}
    nodes = [
        {
            "id": name,
            "deps": [{"pkg": to, "dep_kinds": [{"kind": k} for k in used[to]]} for to in used],
        }
        for name, used in uses.items()
    ]
    metadata = {
        "packages": [crate(tmp_path, name, {}, targets=[{"kind": kinds[name]}]) for name in uses],
        "resolve": {"root": "root", "nodes": nodes},
    }
    assert [found["name"] for found in linked_crates(metadata)] == ["both", "deep"]


def test_each_text_is_printed_once_with_the_crates_that_carry_it(tmp_path: Path) -> None:
    others = {"src/copying.rs": "not terms", "tests/LICENSE": "not terms"}
    notice = describe(
        [
            crate(tmp_path, "a", {"LICENSE": "Be kind.\n", "src/lent/COPYING": "Lent.", **others}),
            crate(tmp_path, "b", {"terms": "\ufeffBe\r\nkind."}, license_file="terms"),
        ]
    )
    assert "\n\na 1.0.0\nb 1.0.0\n\nBe kind.\n" in notice
    assert "\n\na 1.0.0\n\nLent.\n" in notice
    assert notice.count("kind.") == 1
    assert "not terms" not in notice


def test_a_crate_without_a_text_is_credited(tmp_path: Path) -> None:
    bare = crate(tmp_path, "a", {}, license="MPL-2.0", repository="its-home", authors=["Its team"])
    assert describe([bare]).endswith("a 1.0.0: MPL-2.0\n    its-home\n    Its team\n")


def test_a_crate_without_a_licence_stops_the_build(tmp_path: Path) -> None:
    with pytest.raises(SystemExit, match=r"a 1\.0\.0 has no licence"):
        describe([crate(tmp_path, "a", {}, license=None)])
