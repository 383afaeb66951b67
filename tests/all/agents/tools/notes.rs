//! Writing notes, and searching the workspace.

use super::*;

#[tokio::test]
async fn knowledge_search_ranks_and_narrows_the_workspaces_markdown() {
    let (fixture, outside) = (Fixture::new(), Scratch::new());
    for (path, text) in [
        (
            "notes/tea/green.md",
            "\u{feff}\r\n---\r\ntitle: Brewing green tea\r\narchetype: analysis\r\n---\r\nUse cool water.",
        ),
        (
            "diary/monday.MD",
            "# Monday\nI brewed a pot at the café, and then went for a long walk.",
        ),
        ("README.md", "---\n: [broken\n---\nNothing about drinks."),
        ("notes/.trash/old.md", "brewing"),
        ("notes/plain.txt", "brewing"),
        ("skills/s/skill.md", "brewing"),
    ] {
        fixture.scratch.write(path, text);
    }
    let search = |args| fixture.tool("knowledge_search", args);
    let green = "1. Brewing green tea (notes/tea/green.md)\n   Use cool water.";
    let both = search(json!({ "query": "BREW" })).await.unwrap();
    assert!(
        both.starts_with(&format!("{green}\n2. Monday (diary/monday.MD)\n")),
        "{both}"
    );
    assert_eq!(both.lines().count(), 4);
    for (name, value) in [
        ("categories", json!(["notes"])),
        ("topic", json!("tea")),
        ("archetype", json!("Analysis")),
        ("limit", json!(1)),
    ] {
        assert_eq!(
            search(json!({ "query": "brew", name: value }))
                .await
                .unwrap(),
            green,
            "{name}"
        );
    }
    let found = search(json!({ "query": "\"cafe NOT* (" })).await.unwrap();
    assert!(found.starts_with("1. Monday"), "{found}");
    assert!(
        search(json!({ "query": "drinks" }))
            .await
            .unwrap()
            .contains("(README.md)")
    );

    std::os::unix::fs::symlink(
        outside.write("far.md", "secret"),
        fixture.scratch.path("notes/link.md"),
    )
    .unwrap();
    assert_eq!(
        search(json!({ "query": "secret" })).await.unwrap(),
        "No results.\n[files that could not be read: 1]"
    );
}

#[tokio::test]
async fn note_write_never_overwrites_another_note_and_an_update_keeps_other_fields() {
    let fixture = Fixture::writable();
    let write = |action, title, more: Value| {
        let mut args =
            json!({ "action": action, "title": title, "body": format!("About {title}.") });
        args.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        fixture.tool("note_write", args)
    };
    let tagged = json!({ "tags": ["../Code/old-languages"], "sources": [] });
    assert_eq!(
        write("create", "C", tagged.clone()).await.unwrap(),
        "Created notes/code/old-languages/c.md."
    );
    let other = write("create", "C++", tagged).await.unwrap();
    assert!(
        other.starts_with("Created notes/code/old-languages/c_"),
        "{other}"
    );
    assert_eq!(
        write("update", "c++", json!({})).await.unwrap(),
        other.replace("Created", "Updated")
    );
    assert!(
        fixture
            .scratch
            .read("notes/code/old-languages/c.md")
            .ends_with("---\n\nAbout C.\n")
    );
    assert_fails(
        write("create", "c", json!({})).await,
        "use the action `update`",
    );
    assert_fails(
        write("update", "D", json!({})).await,
        "use the action `create`",
    );
    assert_fails(write("create", "..", json!({})).await, "needs a letter");
    assert_fails(
        write("create", "D", json!({ "trust": 11 })).await,
        "from 1 to 10",
    );

    fixture.scratch.write(
        "notes/a-b.md",
        "+++\ntitle = 'A: b'\nowner = 'me'\ntrust = 9\n+++\nOld.",
    );
    assert_eq!(
        write("update", "A: b", json!({ "parent": "x\ntrust: 1" }))
            .await
            .unwrap(),
        "Updated notes/a-b.md."
    );
    assert_eq!(
        fixture.scratch.read("notes/a-b.md"),
        "+++\ntitle = 'A: b'\nowner = 'me'\ntrust = 9\nparent = \"x\\ntrust: 1\"\n+++\n\nAbout A: b.\n"
    );
}

#[tokio::test]
async fn a_handwritten_note_is_known_by_its_heading_or_its_exact_name() {
    for (text, own, other) in [
        ("# C\nMine.", "C", "C++"),
        ("# C++\r\nMine.", "c++", "C"),
        ("# Overview\nMine.", "C", "C#"),
        ("Mine.", "C", "C++"),
    ] {
        let fixture = Fixture::writable();
        fixture.scratch.write("notes/c.md", text);
        let write = |action, title| {
            fixture.tool(
                "note_write",
                json!({ "action": action, "title": title, "body": "b" }),
            )
        };
        assert_fails(write("update", other).await, "there is no note");
        assert!(
            write("create", other)
                .await
                .unwrap()
                .starts_with("Created notes/c_")
        );
        assert!(
            write("update", other)
                .await
                .unwrap()
                .starts_with("Updated notes/c_")
        );
        assert_eq!(fixture.scratch.read("notes/c.md"), text);
        assert_eq!(write("update", own).await.unwrap(), "Updated notes/c.md.");
    }
}

#[tokio::test]
async fn an_update_changes_only_the_lines_of_the_fields_that_it_is_given() {
    let fixture = Fixture::writable();
    let args =
        json!({ "action": "update", "title": "T", "body": "New.", "trust": 7, "parent": "P" });
    for (before, after) in [
        (
            "---\r\n# mine\r\ntitle: 'T' # short\r\nparent:\r\n- a\r\n\r\n- b\r\n# post\r\nzip: 01234\r\nmore:\r\n  trust: 1.10\r\n---\r\n",
            "---\n# mine\ntitle: 'T' # short\nparent: P\n# post\nzip: 01234\nmore:\n  trust: 1.10\ntrust: 7\n---\n",
        ),
        (
            "+++\ntitle = 'T'\nparent = [\n  'a',\n]\n[more] # mine\ntrust = 0x10\n+++\n",
            "+++\ntitle = 'T'\nparent = \"P\"\ntrust = 7\n[more] # mine\ntrust = 0x10\n+++\n",
        ),
    ] {
        fixture.scratch.write("notes/t.md", format!("{before}Old."));
        fixture.tool("note_write", args.clone()).await.unwrap();
        assert_eq!(
            fixture.scratch.read("notes/t.md"),
            format!("{after}\nNew.\n")
        );
    }
    let braced = "---\n{ title: T, trust: 1 }\n---\nOld.";
    fixture.scratch.write("notes/t.md", braced);
    assert_fails(fixture.tool("note_write", args).await, "line by line");
    assert_eq!(fixture.scratch.read("notes/t.md"), braced);
}

#[tokio::test]
async fn punctuation_parts_the_words_of_a_query() {
    let fixture = Fixture::new();
    fixture
        .scratch
        .write("n.md", "filler ".repeat(60) + "kettle/toaster");
    for query in ["toaster,kettle", "oven、toaster"] {
        let found = fixture
            .tool("knowledge_search", json!({ "query": query }))
            .await
            .unwrap();
        assert!(found.ends_with("filler kettle/toaster"), "{found}");
    }
}
