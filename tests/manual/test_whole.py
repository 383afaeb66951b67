"""What has to hold of every page. It relies on the other test files having been collected."""

import re

import pytest
from snippets import PAGES, ROOT, accounted_for, blocks


@pytest.mark.parametrize("page", PAGES)
def test_every_block_of_code_is_run_or_says_why_not(page):
    code = [text for language, text in blocks(page) if language not in ("", "text")]
    assert [text for text in code if (page, text) not in accounted_for] == []


def prose(path):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", path.read_text())


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    here = ROOT / page
    for link in re.findall(r"\]\(([^):\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(here))):
        file, _, anchor = link.partition("#")
        target = here.parent / file if file else here
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
