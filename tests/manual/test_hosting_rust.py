"""The Rust programs of the pages on hosting, which are the library's doctests."""

from snippets import run_elsewhere

run_elsewhere("docs/embedding.md", "function total(count, cents)", "host/lib.rs")
run_elsewhere("docs/embedding.md", "HostModule::new", "host/lib.rs")
run_elsewhere("docs/embedding.md", "Runtime::on_compile", "host/lib.rs")
run_elsewhere("docs/extensions.md", "ExtensionHost::new", "host/lib.rs")
run_elsewhere("docs/events.md", "Bus::builder", "host/lib.rs")
run_elsewhere("docs/agents.md", "AgentHost::builder", "host/lib.rs")
