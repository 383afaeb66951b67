//! Staying inside the roots, and the file defects of airsl that are not reproduced.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};

use airsl_wasm::{Outcome, Policy, Script};

use super::{engine, evaluate, eventually, limited, within};
use crate::support::{Ran, Scratch};

fn in_root(scratch: &Scratch, code: &str) -> Ran {
    scratch.eval(
        &["--allow-read", "root", "--allow-write", "root"],
        &format!("local fs = airsstack.fs {code}"),
    )
}

const RACER: &str = r#"
    local fs, dir = airsstack.fs, arg[1]
    local inside, thwarted = 0, 0
    local function try(action, ...)
        local ok, value = pcall(action, ...)
        local seen = ok and airsstack.json.encode(value) or ""
        assert(not seen:find("outside"), seen)
        if seen == '"inside"' then inside = inside + 1 end
        if not ok and tostring(value):find("denied") then thwarted = thwarted + 1 end
    end
    for _ = 1, 100 do
        try(fs.read, dir .. "/note")
        try(fs.list, dir)
        try(fs.walk, airsstack.path.dirname(dir))
        try(fs.copy, dir .. "/note", dir .. "-copy")
        try(fs.read, dir .. "-copy")
        try(fs.write, dir .. "/written", "x")
        try(fs.append, dir .. "/written", "x")
        try(fs.atomic_write, dir .. "/written", "x")
        try(fs.rename, dir .. "/outside-only", dir .. "-taken")
        try(fs.remove, dir .. "/outside-only")
    end
    return {inside, thwarted}
"#;

#[test]
fn swapping_a_directory_for_a_symlink_never_leads_out_of_the_root() {
    let scratch = Scratch::new();
    scratch.write("root/dir/note", "inside");
    scratch.write("other/note", "outside");
    scratch.write("other/outside-only", "outside");
    let (dir, link) = (scratch.path("root/dir"), scratch.path("root/link"));
    symlink(scratch.path("other"), &link).unwrap();
    let engine = engine(Policy::confined().with_grants(within(scratch.path("root"))));
    let script = Script::from_source(RACER).with_args([dir.to_str().unwrap()]);

    let done = AtomicBool::new(false);
    let (mut failure, mut rounds, mut inside, mut thwarted) = (None, 0, 0, 0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            while !done.load(Ordering::Relaxed) {
                renameat_with(CWD, &dir, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        // Until the script has met both the directory and the link many times.
        eventually("the race has been run", || {
            match engine.eval_to::<(u32, u32)>(&script).result {
                Ok((read, refused)) => {
                    (rounds, inside, thwarted) = (rounds + 1, inside + read, thwarted + refused)
                }
                Err(error) => failure = Some(error),
            }
            failure.is_some() || (rounds >= 10 && inside > 200 && thwarted > 200)
        });
        done.store(true, Ordering::Relaxed);
    });
    assert!(failure.is_none(), "{failure:?}");
    assert_eq!(fs::read_dir(scratch.path("other")).unwrap().count(), 2);
    assert_eq!(
        [
            scratch.read("other/note"),
            scratch.read("other/outside-only")
        ],
        ["outside"; 2]
    );
}

#[test]
fn writing_through_a_dangling_link_that_leads_out_is_refused() {
    let scratch = Scratch::new();
    scratch.write("root/source", "x");
    symlink("../escaped", scratch.path("root/link")).unwrap();
    symlink("link", scratch.path("root/chain")).unwrap();
    for call in [
        "write('root/link', 'x')",
        "append('root/chain', 'x')",
        "copy('root/source', 'root/link')",
    ] {
        in_root(&scratch, &format!("fs.{call}")).fails(1, &["denied", "escaped` is outside"]);
    }
    in_root(&scratch, "fs.mkdir('root/link/below')").fails(1, &["File exists"]);
    assert_eq!(
        in_root(&scratch, "print(fs.create_exclusive('root/link', 'x'))").ok(),
        "false\n"
    );
    in_root(
        &scratch,
        "fs.atomic_write('root/link', 'replaces the link')",
    )
    .ok();
    assert!(!scratch.path("escaped").exists());
}

#[test]
fn a_dangling_link_is_reported_as_a_missing_file() {
    let scratch = Scratch::new();
    scratch.write("root/file", "");
    symlink("missing", scratch.path("root/link")).unwrap();
    for call in [
        "read('root/link')",
        "read('root/link/below')",
        "list('root/link')",
        "walk('root/link')",
    ] {
        in_root(&scratch, &format!("fs.{call}")).fails(1, &["No such file or directory"]);
    }
}

#[test]
fn removing_a_link_leaves_its_target() {
    let scratch = Scratch::new();
    scratch.write("root/dir/file", "kept");
    for (link, target) in [("root/to-file", "dir/file"), ("root/to-dir", "dir")] {
        symlink(target, scratch.path(link)).unwrap();
    }
    let code = "fs.remove('root/to-file') fs.remove_dir('root/to-dir') print(table.concat(fs.walk('root'), ' '))";
    assert_eq!(in_root(&scratch, code).ok(), "dir dir/file\n");
}

#[test]
fn copying_a_file_onto_itself_keeps_it() {
    let scratch = Scratch::new();
    fs::hard_link(
        scratch.write("root/file", "kept"),
        scratch.path("root/twin"),
    )
    .unwrap();
    in_root(
        &scratch,
        "fs.copy('root/file', 'root/file') fs.copy('root/file', 'root/twin')",
    )
    .ok();
    assert_eq!(scratch.read("root/file"), "kept");
}

#[test]
fn an_atomic_write_gives_the_mode_that_a_plain_write_would() {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.write("root/old", ""), Permissions::from_mode(0o751)).unwrap();
    in_root(&scratch, "fs.atomic_write('root/old', 'x') fs.atomic_write('root/new', 'x') fs.write('root/plain', 'x')").ok();
    let mode = |name| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        (mode("root/old"), mode("root/new")),
        (0o751, mode("root/plain"))
    );
}

#[test]
fn a_failed_rename_names_the_path_at_fault() {
    let scratch = Scratch::new();
    scratch.write("root/file", "");
    in_root(&scratch, "fs.rename('root/absent', 'root/new')")
        .fails(1, &["root/absent`: No such file"]);
    in_root(&scratch, "fs.rename('root/file', 'root/no/new')")
        .fails(1, &["root/no/new`: No such file"]);
}

#[test]
fn pipes_are_reached_by_their_system_names_only_with_a_grant() {
    let scratch = Scratch::new();
    let code = "local fs = airsstack.fs
                fs.append('/dev/stdout', fs.read('/dev/fd/0'):upper()) assert(fs.exists('/dev/fd/0'))";
    let run = |flags: &[&str]| {
        scratch.run_with_stdin(&[&["run"], flags, &["-e", code]].concat(), "piped")
    };
    assert_eq!(run(&["--policy=trusted"]).ok(), "PIPED");
    assert_eq!(
        run(&["--allow-read=/dev/fd/0", "--allow-write=/dev/stdout"]).ok(),
        "PIPED"
    );
    run(&["--allow-write=/dev/stdout"]).fails(1, &["fs.read denied"]);
    symlink("/dev/stdin", scratch.path("link")).unwrap();
    let through_link = [
        "run",
        "--allow-read=.",
        "-e",
        "print(airsstack.fs.read('link'))",
    ];
    assert_eq!(
        scratch
            .run_with_stdin(&through_link, "piped")
            .fails(1, &["link"])
            .stdout,
        ""
    );
}

#[test]
fn the_look_ups_hidden_in_a_chain_of_links_cost_fuel() {
    let scratch = Scratch::new();
    scratch.write("d/file", "");
    for number in 0..30 {
        let next = if number < 29 {
            (number + 1).to_string()
        } else {
            "d".into()
        };
        symlink(
            "d/../".repeat(190) + &next,
            scratch.path(&number.to_string()),
        )
        .unwrap();
    }
    let policy =
        limited(|limits| limits.with_fuel(Some(10_000_000))).with_grants(within(&scratch.root));
    let outcome = |name| {
        let source = format!("assert(airsstack.fs.exists({:?}))", scratch.path(name));
        evaluate::<()>(policy.clone(), &source).usage.outcome
    };
    assert_eq!(
        (outcome("29/file"), outcome("0/file")),
        (Outcome::Ok, Outcome::Fuel)
    );
}

#[test]
fn limits_on_names_depth_and_open_files_refuse_clearly() {
    let scratch = Scratch::new();
    scratch.write("root/file", "a\nb\n");
    in_root(&scratch, "fs.read(('a'):rep(4097))").fails(1, &["longer than 4096 bytes"]);
    let open = |count| {
        format!("local held = {{}} for i = 1, {count} do held[i] = fs.lines('root/file') end")
    };
    in_root(&scratch, &open(200)).ok();
    in_root(&scratch, &open(201)).fails(1, &["too many open files: the limit is 200"]);
    in_root(
        &scratch,
        "fs.mkdir('root' .. ('/d'):rep(200)) assert(#fs.walk('root') == 201)",
    )
    .ok();
    in_root(
        &scratch,
        "fs.mkdir('root' .. ('/d'):rep(257)) fs.walk('root')",
    )
    .fails(1, &["nest deeper than 256"]);
}

#[test]
fn a_trusted_script_may_hold_more_files_than_the_limit() {
    let code =
        "local held = {} for i = 1, 220 do held[i] = assert(io.open('file')) end print(#held)";
    let scratch = Scratch::new();
    scratch.write("file", "");
    assert_eq!(scratch.eval(&["--policy", "trusted"], code).ok(), "220\n");
}

#[test]
fn an_unbuffered_file_loses_nothing_to_a_stop() {
    let scratch = Scratch::new();
    let code =
        "local f = io.open('rows', 'w') f:setvbuf('no') f:write('row ', 1) while true do end";
    scratch
        .eval(&["--policy", "trusted", "--fuel", "5_000_000"], code)
        .fails(1, &["fuel limit"]);
    assert_eq!(scratch.read("rows"), "row 1");
}
