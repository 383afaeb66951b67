//! The agents of `tests/agents/workspace`, which have the shapes of those that people bring from Ghost.

use super::server::{page, text, tool_call};
use super::*;
use crate::support::repository;

fn workspace() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_from(&repository("tests/agents/workspace"));
    scratch
}

/// Runs an agent, none of whose tools or hooks may fail, and gives its final message.
#[track_caller]
fn run(scratch: &Scratch, server: &Server, args: &[&str]) -> String {
    let grants = ["--allow-write", ".", "--allow-exec", "sh"];
    let ran = with_model(scratch, server, &[&["run"], args, &grants].concat());
    assert!(
        !ran.stderr.contains("result: Error") && !ran.stderr.contains("warning"),
        "{ran:#?}"
    );
    ran.ok()
}

fn prompt(server: &Server, request: usize) -> String {
    server.bodies()[request]["messages"][1]["content"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn they_pass_the_check_once_there_is_a_search_url() {
    let (scratch, site) = (workspace(), Server::start([]));
    let ran = scratch.run(&["agent", "check"]).fails(1, &[]);
    assert!(
        ran.stdout
            .contains("survey: this host has no built-in tool `web_search`"),
        "{ran:?}"
    );
    scratch
        .run(&["agent", "check", "--search-url", &site.url])
        .ok();
}

#[test]
fn an_importer_reads_through_the_shell_and_a_reflection_looks_back_on_it() {
    let scratch = workspace();
    scratch.write("references/bread/1.md", "Rye needs a sour starter.\n");
    let server = Server::start([
        tool_call(
            "note_write",
            json!({ "action": "create", "title": "Rye", "body": "Sour.", "tags": ["bread"] }),
        ),
        text("One note."),
        tool_call(
            "knowledge_search",
            json!({ "query": "rye", "categories": ["notes"] }),
        ),
        tool_call("read_file", json!({ "path": "notes/bread/rye.md" })),
        tool_call(
            "file_edit",
            json!({ "path": "notes/bread/rye.md", "old_string": "Sour.", "new_string": "Very sour." }),
        ),
        tool_call(
            "write_file",
            json!({ "path": "diary/draft.md", "content": "Read about rye." }),
        ),
        tool_call(
            "run_shell_command",
            json!({ "command": "mv diary/draft.md diary/done.md" }),
        ),
        text("Reflected."),
    ]);
    assert_eq!(
        run(
            &scratch,
            &server,
            &["digest-folder", "go", "--arg", "folder=bread"]
        ),
        "One note.\n"
    );
    assert!(
        prompt(&server, 0).starts_with("26 bytes in all.")
            && prompt(&server, 0).ends_with("sour starter.\n")
    );

    assert_eq!(
        run(&scratch, &server, &["look-back", "go", "--trigger", "cli"]),
        "Reflected.\n"
    );
    let reflected = prompt(&server, 2);
    assert!(
        reflected.starts_with("Diary: empty") && reflected.ends_with("[assistant] One note."),
        "{reflected}"
    );
    assert!(scratch.read("notes/bread/rye.md").ends_with("Very sour.\n"));
    assert_eq!(scratch.read("diary/done.md"), "Read about rye.");
    assert!(
        scratch
            .run(&["agent", "transcript", "cli"])
            .ok()
            .ends_with("One note.\n")
    );
}

#[test]
fn a_researcher_reports_and_its_child_files_the_pages_that_are_cited() {
    let site = Server::start([
        page(
            "application/json",
            json!({ "results": [{ "title": "Oolong" }] }).to_string(),
        ),
        page("text/html", "<p>Half oxidised."),
        page("text/html", "<p>Rolled leaves."),
        page("text/html", "<p>An advertisement."),
    ]);
    let [reported, noted, unused] =
        ["tea_(drink)", "leaf", "lea"].map(|path| format!("{}/{path}", site.url));
    let server = Server::start([
        tool_call(
            "todo",
            json!({ "action": "plan", "items": [{ "title": "Read" }] }),
        ),
        tool_call("web_search", json!({ "query": "oolong" })),
        tool_call("web_fetch", json!({ "url": reported })),
        tool_call("web_fetch", json!({ "url": noted })),
        tool_call("web_fetch", json!({ "url": unused })),
        text("That will do."),
        tool_call(
            "todo",
            json!({ "action": "update", "index": 1, "status": "done" }),
        ),
        tool_call(
            "hand_in",
            json!({ "answer": "Half oxidised.", "pages": [{ "url": reported }] }),
        ),
        tool_call(
            "note_write",
            json!({ "action": "create", "title": "Oolong", "body": format!("See [this]({noted}/#top).") }),
        ),
        text("Filed."),
    ]);
    let scratch = workspace();
    let report = run(
        &scratch,
        &server,
        &[
            "survey",
            "Oolong?",
            "--search-url",
            &site.url,
            "--allow-net",
            &site.address,
        ],
    );
    assert!(
        report.starts_with(r#"{"answer":"Half oxidised.""#),
        "{report}"
    );
    assert!(server.bodies()[6].to_string().contains("1 still open."));
    assert_eq!(
        scratch
            .run(&["agent", "tool", "survey-notes", "tally"])
            .ok(),
        "{\"deleted\":1,\"edges\":1,\"moved\":2}\n"
    );
    let files = std::fs::read_dir(scratch.path("references/127_0_0_1")).unwrap();
    let mut kept =
        Vec::from_iter(files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()));
    kept.sort();
    let expected = [(noted, "Rolled leaves."), (reported, "Half oxidised.")];
    assert_eq!(
        kept,
        expected.map(|(url, text)| format!("---\nurl: {url}\n---\n\n{text}\n"))
    );
}

#[test]
fn a_reviewer_runs_a_command_and_ends_through_its_terminal_tool() {
    let server = Server::start([
        tool_call("shell", json!({ "command": "test -f agents/crontab.lua" })),
        tool_call("verdict", json!({ "passes": true })),
    ]);
    assert_eq!(
        run(&workspace(), &server, &["inspect", "the crontab"]),
        "{\"passes\":true}\n"
    );
    assert_eq!(
        server.bodies()[1]["messages"][3]["content"],
        "Exit code: 0\n"
    );
}
