"""The Rust programs on the script author's pages, which `cargo test` runs as doctests."""

import pytest
from snippets import block, run_elsewhere

PROGRAMS = {
    "README.md": "use airsl_wasm::",
    "docs/policies.md": "TenantDirectory::open",
    "docs/reproducible-runs.md": "Recorder::new",
}
TEXTS = {page: block(page, fragment) for page, fragment in PROGRAMS.items()}


@pytest.mark.parametrize("page", PROGRAMS)
def test_the_rust_program_is_a_doctest(page):
    assert "fn main()" in TEXTS[page]
    run_elsewhere(page, PROGRAMS[page], "host/lib.rs")
