//! A guest with no Lua in it, calling the host as one that a script has taken over could.

mod component;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use self::component::Argument::{Aliases, Number, Text, Words};
use self::component::Reply::{Denied, Done, Invalid, Io, TooLarge};
use self::component::{Guest, MEMORY_BYTES};
use crate::{Error, GrantSet, Outcome, Policy, ResourceLimits};

/// A granted `root` beside a `private` directory.
struct Tree {
    _guard: tempfile::TempDir,
    base: PathBuf,
}

impl Tree {
    fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        let base = guard.path().canonicalize().unwrap();
        for (directory, text) in [("root", "public text"), ("private", "hidden text")] {
            fs::create_dir(base.join(directory)).unwrap();
            fs::write(base.join(directory).join("note"), text).unwrap();
        }
        symlink("../private", base.join("root/link")).unwrap();
        Self {
            _guard: guard,
            base,
        }
    }

    fn path(&self, name: &str) -> Vec<u8> {
        self.base.join(name).as_os_str().as_bytes().into()
    }

    fn policy(&self) -> Policy {
        let root = self.base.join("root");
        Policy::confined().with_grants(GrantSet::none().allow_read(&root).allow_write(&root))
    }

    fn policy_with(&self, change: impl FnOnce(ResourceLimits) -> ResourceLimits) -> Policy {
        self.policy().with_limits(change(self.policy().limits()))
    }
}

#[test]
fn no_file_call_in_any_mode_reaches_outside_the_root() {
    let (tree, mut guest) = (Tree::new(), Guest::new());
    let inside = tree.path("root/note");
    guest.call("files/read", &[Text(&inside)]);
    for name in [
        "private/note",
        "root/../private/note",
        "root/link/note",
        "root/link/new",
        "root-old",
        ".",
    ] {
        let path = tree.path(name);
        let (inside, path) = (Text(&inside), Text(&path));
        for function in [
            "read",
            "canonicalize",
            "list-directory",
            "walk",
            "make-directory",
        ] {
            guest.call(&format!("files/{function}"), &[path]);
        }
        for (function, modes) in [("files/open", 6), ("files/remove", 3), ("files/stat", 2)] {
            for mode in 0..modes {
                guest.call(function, &[path, Number(mode)]);
            }
        }
        for mode in 0..4 {
            guest.call("files/write", &[path, Text(b"x"), Number(mode)]);
        }
        for (from, to) in [(inside, path), (path, inside)] {
            guest.call("files/copy", &[from, to]);
            guest.call("files/rename", &[from, to, Number(0)]);
            guest.call("files/rename", &[from, to, Number(1)]);
        }
    }
    guest.call("files/temporary", &[Number(1)]);

    let memory = guest.run(tree.policy()).result.unwrap();
    assert_eq!(
        memory.replies(),
        [vec![Done], vec![Denied; 6 * 26 + 1]].concat()
    );
    assert!(memory.holds("public text") && !memory.holds("hidden text"));
    assert_eq!(fs::read_dir(tree.base.join("private")).unwrap().count(), 1);
    assert_eq!(
        fs::read(tree.base.join("private/note")).unwrap(),
        b"hidden text"
    );
}

#[test]
fn the_other_interfaces_refuse_what_is_not_granted_whatever_the_language() {
    let mut guest = Guest::new();
    guest
        .call("variables/get", &[Text(b"PATH")])
        .call("variables/set", &[Text(b"PATH")])
        .call("processes/run", &[Words("true")])
        .call("processes/which", &[Text(b"true")])
        .call("processes/shell", &[Text(b"true")])
        .call("processes/open-pipe", &[Text(b"true")])
        .call("kv/get", &[Text(b"key")])
        .call("kv/set", &[Text(b"key"), Text(b"value")])
        .call("processes/run", &[])
        .call("modules/source", &[Text(b"../private/note")])
        .call("modules/source", &[Text(b"absent")])
        .call("time/offset-at", &[Number(1), Text(b"../private/note")])
        .call("time/offset-at", &[Number(0), Text(b""), Number(i64::MIN)])
        .call("variables/all", &[]);
    let memory = guest.run(Policy::pure()).result.unwrap();
    assert_eq!(
        memory.replies(),
        [&[Denied; 8][..], &[Invalid; 4], &[Done; 2]].concat()
    );
    assert!(!memory.holds(&std::env::var("PATH").unwrap()));
}

#[test]
fn malformed_and_oversized_requests_are_refused() {
    let (tree, mut guest) = (Tree::new(), Guest::new());
    let (note, large) = (tree.path("root/note"), tree.path("root/large"));
    fs::File::create(tree.base.join("root/large"))
        .unwrap()
        .set_len(5 << 30)
        .unwrap();
    let (first, most) = (Number(1), Number(u32::MAX.into()));
    guest
        .call("files/read", &[Text(b"")])
        .call("files/read", &[Text(&[&note[..], b"\0"].concat())])
        .call("files/read", &[Text(&[b'/'; 100_000])])
        .call("files/read", &[Text(&large)])
        .call("files/open", &[Text(&large)])
        .call("files/read-chunk", &[first, most])
        .call("files/write-chunk", &[first, Text(b"x")])
        .call("files/seek", &[first, Number(0), Number(i64::MIN)])
        .call("files/seek", &[first, Number(1), Number(i64::MAX)])
        .call("processes/close-pipe", &[first]);
    let replies = guest.run(tree.policy()).result.unwrap().replies();
    assert_eq!(
        replies,
        [
            Invalid, Invalid, Invalid, TooLarge, Done, Done, Io, Io, Io, Invalid
        ]
    );
}

#[test]
fn handles_are_limited_and_cannot_be_guessed_or_used_after_closing() {
    let (tree, mut guest) = (Tree::new(), Guest::new());
    let note = tree.path("root/note");
    // The host's own descriptors have these numbers.
    for handle in [0, 1, 2, 3, u32::MAX.into()] {
        guest.call("files/read-chunk", &[Number(handle), Number(9)]);
        guest.call("files/write-chunk", &[Number(handle), Text(b"x")]);
    }
    for _ in 0..300 {
        guest.call("files/open", &[Text(&note)]);
    }
    guest
        .call("files/close", &[Number(1)])
        .call("files/close", &[Number(1)])
        .call("files/open", &[Text(&note)])
        .call("files/read-chunk", &[Number(1), Number(9)]);
    let replies = guest.run(tree.policy()).result.unwrap().replies();
    let expected = [
        &[Invalid; 10][..],
        &[Done; 200],
        &[Invalid; 100],
        &[Done; 3],
        &[Invalid],
    ];
    assert_eq!(replies, expected.concat());
}

#[test]
fn lengths_and_tags_that_break_the_abi_end_the_run_and_nothing_else() {
    let tree = Tree::new();
    let (note, most) = (tree.path("root/note"), Number(u32::MAX.into()));
    for (function, arguments) in [
        ("files/read", &[Number(0), Number(i32::MAX.into())][..]),
        ("files/read", &[most, Number(2)]),
        ("files/read", &[Text(b"\xff")]),
        (
            "files/write",
            &[Text(&note), Number(0), Number(MEMORY_BYTES as i64 + 1)],
        ),
        ("files/write", &[Text(&note), Number(0), most]),
        ("files/open", &[Text(&note), Number(99)]),
        ("processes/run", &[Number(0), most]),
        ("output/deliver", &[Number(0), Number(0), Number(16385)]),
        ("image-store/put", &[most, Text(b"x")]),
        ("image-store/piece-bytes", &[most]),
    ] {
        let error = Guest::new()
            .call(function, arguments)
            .run(tree.policy())
            .result
            .err();
        assert!(
            matches!(error, Some(Error::Sandbox(_))),
            "{function}: {error:?}"
        );
    }
    assert_eq!(
        fs::read(tree.base.join("root/note")).unwrap(),
        b"public text"
    );
}

#[test]
fn a_list_that_repeats_one_string_is_not_copied_without_end() {
    let unlimited = Policy::confined().with_limits(ResourceLimits::none());
    let run = |count| {
        Guest::new()
            .call("processes/run", &[Aliases(count)])
            .run(unlimited.clone())
    };
    assert_eq!(run(3).result.unwrap().replies(), [Invalid]);
    // Over 2 GiB, out of a memory of 1 MiB.
    assert!(matches!(run(3000).result, Err(Error::Sandbox(_))));
}

#[test]
fn the_hosts_limits_hold_with_no_help_from_the_guest() {
    let tree = Tree::new();
    let note = tree.path("root/note");
    let outcome = |guest: &mut Guest, policy| guest.run(policy).usage.outcome;
    let fuel = || tree.policy_with(|limits| limits.with_fuel(Some(5_000_000)));
    assert_eq!(
        outcome(Guest::new().then("(loop br 0)"), fuel()),
        Outcome::Fuel
    );

    let mut appender = Guest::new();
    appender
        .then("loop")
        .call("files/write", &[Text(&note), Text(b"x"), Number(1)])
        .then("br 0 end");
    assert_eq!(outcome(&mut appender, fuel()), Outcome::Fuel);
    let disk = tree.policy_with(|limits| limits.with_disk(Some(5)));
    assert_eq!(outcome(&mut appender, disk), Outcome::Disk);

    // With a limit of 64 MiB, the outer cap is 256.
    let grow_to = |mebibytes: usize| {
        format!(
            "(drop (memory.grow (i32.const {})))",
            ((mebibytes << 20) - MEMORY_BYTES) >> 16
        )
    };
    assert_eq!(
        outcome(Guest::new().then(&grow_to(256)), tree.policy()),
        Outcome::Ok
    );
    let run = Guest::new().then(&grow_to(257)).run(tree.policy());
    assert_eq!(run.usage.outcome, Outcome::Memory);
    // The report shows an empty Lua heap, so the message must name what was full.
    let message = run.result.err().unwrap().to_string();
    assert!(
        message.contains("outside its Lua values") && message.contains("268435456 bytes"),
        "{message}"
    );
}

#[test]
fn a_guest_being_examined_after_a_trap_gets_no_host_calls_and_no_more_fuel() {
    let tree = Tree::new();
    let unmetered = || tree.policy_with(|limits| limits.with_fuel(None));
    let run = Guest::new()
        .then("(loop br 0)")
        .after_trapping()
        .run(unmetered());
    assert!(matches!(run.result, Err(Error::Sandbox(_))));

    let mut writer = Guest::new();
    writer.call("files/write", &[Text(&tree.path("root/late")), Text(b"x")]);
    assert_eq!(writer.after_trapping().run(unmetered()).usage.host_calls, 0);
    assert!(!tree.base.join("root/late").exists());
}
