"""The pages for contributors, whose commands build or measure the project itself."""

import re

from snippets import ROOT, block, cannot_run

BUILDS = "It needs a cargo build. .ci/run or .ci/deep runs it."
MEASURES = "It is a benchmark of the release build."

cannot_run("docs/architecture.md", "gate.permit", "It is an excerpt from the library.")
cannot_run("docs/building-the-guest.md", "guest/build.sh --check", BUILDS)
cannot_run("docs/building-the-guest.md", "path/to/testes", "It needs Lua's own repository.")
cannot_run("docs/testing.md", "AIRSL_SEEDS", BUILDS)
cannot_run("docs/testing.md", "fuzz/run", BUILDS)
for fragment in ("airsl-cli@", "bench.py", "--bench service"):
    cannot_run("docs/performance.md", fragment, MEASURES)


def test_the_excerpt_of_a_capability_has_the_calls_that_the_source_has():
    calls = re.findall(r'gate\.\w+\("[\w.]+"', block("docs/architecture.md", "gate.permit"))
    source = (ROOT / "host/sandbox/capabilities/variables.rs").read_text()
    assert len(calls) == 2
    assert [call for call in calls if call not in source] == []
