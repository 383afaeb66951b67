//! Starting with little address space, no home or no cache.

use std::process::Command;

use airsl_wasm::{Engine, Lifetime, Plugin, Policy, Script};

use crate::lint::terminal;
use crate::support::{BINARY, Scratch, finish, repository};

fn within_a_gibibyte(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", "ulimit -v 1048576 && exec \"$0\" \"$@\"", BINARY])
        .args(arguments)
        .current_dir(&scratch.root);
    command
}

/// One test, because code for so little address space costs a compilation.
#[test]
fn a_run_works_and_is_held_to_its_limits_in_a_gibibyte_of_address_space() {
    let scratch = Scratch::new();
    let run = |code: &str| {
        let arguments = ["run", "--timeout", "10m", "-e", code];
        finish(&mut within_a_gibibyte(&scratch, &arguments), b"")
    };
    let fills = "local t = {} for i = 1, 50 do t[i] = ('x'):rep(1 << 20) .. i end
                 airsstack.time.sleep(0.01) print(#t, #t[50])";
    assert_eq!(run(fills).ok(), "50\t1048578\n");
    run("local t = {} while true do t[#t + 1] = ('x'):rep(1 << 20) .. #t end")
        .fails(1, &["memory"]);

    let grows = "local t = {} for i = 1, 15 do t[i] = ('x'):rep(1e8) end";
    let arguments = [
        "run",
        "--fail-open",
        "--memory-limit",
        "2GiB",
        "--fuel",
        "none",
        "-e",
        grows,
    ];
    finish(&mut within_a_gibibyte(&scratch, &arguments), b"").fails(0, &["raise `ulimit -v`"]);

    // This command asks for a pool.
    let shipping = repository("examples/extensions/shipping");
    let serve = [
        "ext",
        "serve",
        "--isolated",
        "--event",
        "quote",
        shipping.to_str().unwrap(),
    ];
    let request = b"{\"id\":1,\"event\":\"quote\",\"payload\":{\"grams\":1200}}\n";
    let usual = scratch.run_with_stdin(&serve, request).ok();
    let scarce = finish(&mut within_a_gibibyte(&scratch, &serve), request).ok();
    let answer = |line: &str| {
        let mut answer: serde_json::Value =
            serde_json::from_str(line.lines().last().unwrap()).unwrap();
        answer.as_object_mut().unwrap().remove("usage");
        answer
    };
    assert_eq!(answer(&scarce), answer(&usual));
    assert_eq!(answer(&scarce)["result"]["cents"], 790);
}

#[test]
fn a_first_run_works_under_a_small_limit_on_the_size_of_files() {
    let scratch = Scratch::new();
    let line = "ulimit -f 1 && exec \"$0\" run -e 'print(6 * 7)'";
    let mut command = Command::new("sh");
    command
        .args(["-c", line, BINARY])
        .env("XDG_CACHE_HOME", scratch.path("cache"));
    assert_eq!(finish(&mut command, b"").ok(), "42\n");
}

#[cfg(not(feature = "precompiled"))]
fn native_code(command: &mut Command) -> String {
    let report = finish(command, b"").ok();
    let row = report
        .lines()
        .find_map(|line| line.trim().strip_prefix("native code:"));
    row.unwrap().trim().into()
}

#[test]
#[cfg(not(feature = "precompiled"))]
fn the_cache_is_found_with_no_environment_and_with_a_home_that_cannot_hold_it() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let scratch = Scratch::new();
    let state = native_code(scratch.command(&["doctor"]).env_clear());
    assert!(state.starts_with("kept in /"), "{state}");

    let user = scratch.write("a-file", "").metadata().unwrap().uid();
    std::fs::create_dir_all(scratch.path("shared/airsl-wasm")).unwrap();
    let open_to_all = std::fs::Permissions::from_mode(0o777);
    std::fs::set_permissions(scratch.path("shared/airsl-wasm"), open_to_all).unwrap();
    let mut command = scratch.command(&["doctor"]);
    command
        .env("HOME", scratch.path("a-file"))
        .env("XDG_CACHE_HOME", scratch.path("shared"));
    assert_eq!(
        native_code(&mut command),
        format!("kept in /tmp/airsl-wasm-{user}")
    );
    assert_eq!(
        scratch
            .path("shared/airsl-wasm")
            .read_dir()
            .unwrap()
            .count(),
        0
    );
}

/// One test, because each state of the cache costs a compilation.
#[test]
#[cfg(not(feature = "precompiled"))]
fn the_code_cache_gives_the_right_result_in_any_state() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    let scratch = Scratch::new();
    let hello = |cache: &str| {
        let mut command = scratch.command(&["run", "-e", "print(6 * 7)"]);
        assert_eq!(
            finish(command.env("XDG_CACHE_HOME", scratch.path(cache)), b"").ok(),
            "42\n"
        );
    };
    let directory = scratch.path("cache/airsl-wasm");
    let entries = || -> Vec<std::path::PathBuf> {
        directory
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect()
    };

    std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(|| hello("cache")))));
    let [entry] = &entries()[..] else {
        panic!("{:?}", entries())
    };
    assert_eq!(
        directory.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );

    let sound = fs::read(entry).unwrap();
    let mut damaged = sound.clone();
    damaged[8192..sound.len() / 2].fill(0xcc);
    fs::write(entry, &damaged).unwrap();
    hello("cache");
    assert!(
        fs::read(entry).unwrap() == sound,
        "the damaged entry was not replaced"
    );

    scratch.write("a-file", "");
    hello("a-file/unwritable");

    let plant = format!("airsstack.fs.write('{}', 'x')", entry.display());
    let mut command = scratch.command(&["run", "--allow-write", ".", "-e", &plant]);
    finish(command.env("XDG_CACHE_HOME", scratch.path("cache")), b"")
        .fails(1, &["fs.write denied"]);
}

#[test]
fn a_terminal_is_told_of_a_compilation_once_and_a_carried_binary_needs_none() {
    let scratch = Scratch::new();
    let cache = scratch.path("cache");
    let shown = || {
        let mut command = terminal::command(&scratch, "run -e 'print(6 * 7)'");
        finish(command.env("XDG_CACHE_HOME", &cache), b"").ok()
    };
    let notice = format!(
        "airsl: compiling the interpreter, which takes a few seconds. Its code is kept in {}/airsl-wasm\r\n",
        cache.display()
    );
    let is_carried = cfg!(feature = "precompiled");
    assert_eq!(
        shown(),
        if is_carried { "" } else { &notice }.to_owned() + "42\r\n"
    );
    assert_eq!(cache.exists(), !is_carried);
    assert_eq!(shown(), "42\r\n");
}

#[test]
#[cfg(not(feature = "precompiled"))]
fn with_no_usable_cache_the_runtime_says_why_and_serves_instances_outside_its_pool() {
    let scratch = Scratch::new();
    let directory = scratch.write("a-file", "").join("cache");
    let runtime = airsl_wasm::Runtime::builder()
        .cache_directory(Some(directory.clone()))
        .build()
        .unwrap();
    let state = runtime.code_cache_state();
    assert!(
        state.starts_with("not kept, so every start compiles"),
        "{state}"
    );
    assert!(
        state.contains(&format!("{}: Not a directory", directory.display())),
        "{state}"
    );

    let builder = Engine::builder().policy(Policy::pure()).runtime(&runtime);
    let engines: Vec<_> = (0..70).map(|_| builder.clone().build().unwrap()).collect();
    for engine in &engines {
        assert_eq!(
            engine
                .eval_to::<i64>(&Script::from_source("return 6 * 7"))
                .result
                .unwrap(),
            42
        );
    }
}

#[test]
fn a_small_plugin_is_saved_as_the_little_that_it_changed() {
    let builder = Engine::builder().policy(Policy::pure());
    let script =
        Script::from_source("local n = 41 return { next = function() n = n + 1 return n end }");
    let plugin = Plugin::load(builder, &script, Lifetime::Isolated)
        .result
        .unwrap();
    assert_eq!(plugin.call::<i64>("next", ()).result.unwrap(), 42);
    assert!(plugin.footprint() < 32 << 10, "{}", plugin.footprint());
}
