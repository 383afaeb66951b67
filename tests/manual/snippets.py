"""The manual's code blocks, and what checks each of them.

A block is named by its page and by a piece of text that no other block on that page has.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
accounted_for = set()


def blocks(page):
    """Each block's language and text. One with no language, or with `text`, is not code."""
    found = re.findall(r"^( *)```(\w*)\n(.*?)^\1```$", (ROOT / page).read_text(), re.M | re.S)
    return [(language, re.sub(f"(?m)^{indent}", "", text)) for indent, language, text in found]


def block(page, fragment):
    matching = [text for _, text in blocks(page) if fragment in text]
    assert len(matching) == 1, f"{len(matching)} blocks of {page} have {fragment!r}"
    accounted_for.add((page, matching[0]))
    return matching[0]


def runs(page, **fragments):
    """Gives a test the blocks that it runs, as arguments of these names."""
    texts = [block(page, fragment) for fragment in fragments.values()]
    return pytest.mark.parametrize(tuple(fragments), [tuple(texts)], ids=[page])


def run_elsewhere(page, fragment, file):
    """The block is run by `file`, which has to name the page."""
    block(page, fragment)
    assert Path(page).name in (ROOT / file).read_text(), f"{file} does not read {page}"


def cannot_run(page, fragment, reason):
    assert reason
    block(page, fragment)
