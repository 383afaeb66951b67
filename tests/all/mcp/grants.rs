//! Tools in policies, ceilings and manifests.

use super::*;

fn policy(scratch: &Scratch, file: &str, tools: &str) {
    scratch.write(
        file,
        format!("version = 1\ncapabilities.tools.call = [{tools}]\n"),
    );
}

#[test]
fn only_granted_tools_are_called_or_listed_and_a_refusal_starts_nothing() {
    let scratch = with_mock();
    policy(&scratch, "p.toml", "'mock.echo', 'mock.say*'");
    let run = |code| scratch.eval(&["--policy", "p.toml", "--servers", "mcp.json"], code);
    let advice = [
        "is not granted",
        "mock.echo, mock.say*",
        "--allow-tool, or tools.call",
    ];
    for code in [
        "airsstack.tools.mock.die()",
        "airsstack.tools.mock.echoes()",
        "pairs(airsstack.tools.moc)",
    ] {
        run(code).fails(1, &advice);
    }
    assert!(!scratch.path("heard").exists());
    assert_eq!(
        run("for name in pairs(airsstack.tools.mock) do print(name) end").ok(),
        "echo\nsay-it\n"
    );

    let call = "airsstack.tools.mock.echo()";
    scratch
        .eval(&["--policy", "p.toml"], call)
        .fails(1, &["no servers", "--servers"]);
    scratch
        .eval(&["--servers", "mcp.json"], call)
        .fails(1, &["no tools are"]);
    assert_eq!(scratch.eval(&[], "print(airsstack.tools)").ok(), "nil\n");
}

#[test]
fn a_ceiling_bounds_patterns() {
    let scratch = Scratch::new();
    policy(&scratch, "top.toml", "'git.list_*', 'git.show', 'files.*'");
    for (tool, code) in [
        ("git.list_tags", 0),
        ("git.list_t*", 0),
        ("git.show", 0),
        ("files.*", 0),
        ("git.show*", 2),
        ("git.list*", 2),
        ("files2.read", 2),
        ("*", 2),
    ] {
        let ran = scratch.eval(
            &[
                "--ceiling",
                "top.toml",
                "--child-env",
                "granted",
                "--allow-tool",
                tool,
            ],
            "",
        );
        assert_eq!(ran.code, code, "{tool}: {ran:?}");
    }
    for bad in ["git", "git*", "git.", ".show", "*.show", "git.*_all"] {
        policy(&scratch, "p.toml", &format!("'{bad}'"));
        scratch
            .eval(&["--policy", "p.toml"], "")
            .fails(2, &["p.toml:2", "is not a tool such as"]);
    }
}

#[test]
fn the_policy_commands_know_tools() {
    let scratch = with_mock();
    policy(&scratch, "old.toml", "'git.show'");
    policy(&scratch, "new.toml", "'git.*'");
    policy(&scratch, "all.toml", "'*'");
    let shown = |args: &[&str]| {
        let ran = scratch.run(&[&["policy"], args].concat());
        ran.stdout + &ran.stderr
    };
    assert_has(
        &shown(&["explain", "old.toml"]),
        &["tools.call", "git.show", "old.toml:2"],
    );
    assert_has(
        &shown(&["diff", "old.toml", "new.toml"]),
        &["tools.call", "git.*"],
    );
    assert_has(
        &shown(&["check", "all.toml"]),
        &["every tool of every server"],
    );
    assert!(!shown(&["check", "new.toml"]).contains("every tool"));

    let code = "pcall(airsstack.tools.mock.echo) pcall(airsstack.tools.mock['*'])";
    scratch
        .eval(&["--servers", "mcp.json", "--audit", "audit.jsonl"], code)
        .ok();
    let draft = scratch.run(&["policy", "learn", "audit.jsonl"]).ok();
    assert_has(
        &draft,
        &[
            "tools.call = [\n  \"mock.echo\", # was refused\n]",
            "# Left out",
        ],
    );
    scratch.write("draft.toml", draft);
    scratch
        .eval(
            &["--policy", "draft.toml", "--servers", "mcp.json"],
            "airsstack.tools.mock.echo()",
        )
        .ok();
}

#[test]
fn an_extension_gets_the_tools_that_it_asks_for() {
    let scratch = with_mock();
    scratch.write(
        "x/extension.toml",
        format!("{MANIFEST}[capabilities]\ntools.call = ['mock.echo']"),
    );
    scratch.write(
        "x/main.lua",
        "local mock = airsstack.tools.mock
         airsstack.ext.on('double', function() return { mock.echo{n = 2}.n, (select(2, pcall(mock.fail))).kind } end)",
    );
    let fire = |tool| {
        let args = [
            "ext",
            "fire",
            "x",
            "double",
            "--servers",
            "mcp.json",
            "--allow-tool",
            tool,
        ];
        scratch.run_with_stdin(&args, "{}")
    };
    assert_eq!(fire("mock.*").ok().trim(), r#"[2,"denied"]"#);
    fire("mock.fail").fails(1, &["not among the granted tools"]);
}
