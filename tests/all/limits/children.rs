//! Child processes: what they are given, and that they end with the run.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use airsl_wasm::{Call, CancelToken, GrantSet, Outcome, Policy, Script};

use super::process_table::is_running;
use super::{engine, eventually};
use crate::support::{Scratch, finish};

fn written_id(scratch: &Scratch) -> Option<i32> {
    std::fs::read_to_string(scratch.path("id"))
        .ok()?
        .strip_suffix('\n')?
        .parse()
        .ok()
}

/// Each starts a `sleep` that the script knows nothing of, and writes its process id to `id`.
fn descendants() -> Vec<&'static str> {
    let mut commands = vec![
        "sleep 3600 & echo $! > id; wait",
        "trap '' TERM HUP INT; (sleep 3600 & echo $! > id; wait) & wait",
        "sleep 3600 & echo $! > id",
        "sleep 3600 > /dev/null 2>&1 & echo $! > id",
    ];
    if cfg!(target_os = "linux") {
        commands.push("setsid sleep 3600 & echo $! > id; wait");
    }
    commands
}

#[test]
fn a_cancelled_run_takes_all_its_descendants_with_it() {
    let source = "airsstack.proc.run({'sh', '-c', 'cd ' .. arg[1] .. '; ' .. arg[2]})
                  airsstack.proc.run({'sh', '-c', 'sleep 3600'})";
    let engine = engine(Policy::confined().with_grants(GrantSet::none().allow_exec("sh")));
    for command in descendants() {
        let (scratch, token) = (Scratch::new(), CancelToken::new());
        let script =
            Script::from_source(source).with_args([scratch.root.to_str().unwrap(), command]);
        std::thread::scope(|scope| {
            let run = scope.spawn(|| engine.run(Call::eval(&script).with_cancel(&token)));
            eventually("the descendant starts", || {
                written_id(&scratch).is_some_and(is_running)
            });
            token.cancel();
            assert_eq!(run.join().unwrap().usage.outcome, Outcome::Cancelled);
        });
        eventually(command, || !is_running(written_id(&scratch).unwrap()));
    }
}

#[test]
fn the_time_limit_kills_the_descendants_of_every_kind_of_child() {
    for call in [
        "airsstack.proc.run({'sh', '-c', line})",
        "os.execute(line)",
        "io.popen(line):read('a')",
    ] {
        let scratch = Scratch::new();
        let code = format!("local line = 'sleep 3600 & echo $! > id; wait' {call}");
        scratch
            .eval(&["--policy", "trusted", "--timeout", "3s"], &code)
            .fails(1, &["time limit of 3s"]);
        eventually(call, || !is_running(written_id(&scratch).unwrap()));
    }
}

#[test]
fn a_child_gets_the_whole_environment_unless_the_policy_narrows_it() {
    let scratch = Scratch::new();
    let code = "airsstack.env.set('OVERLAID', 'c') print(airsstack.proc.run({'env'}).stdout)";
    let environment = |extra: &[&str]| {
        let mut command = scratch.command(&[
            "run",
            "--allow-exec",
            "env",
            "--allow-env",
            "GRANTED",
            "--allow-env",
            "OVERLAID",
        ]);
        command.args(extra).args(["-e", code]);
        command.envs([("GRANTED", "a"), ("OTHER", "b"), ("PATH", "/usr/bin:/bin")]);
        let mut lines: Vec<String> = finish(&mut command, b"")
            .ok()
            .trim()
            .lines()
            .map(Into::into)
            .collect();
        lines.sort();
        lines
    };
    let whole = environment(&[]);
    assert!(
        ["GRANTED=a", "OTHER=b", "OVERLAID=c"]
            .iter()
            .all(|line| whole.contains(&line.to_string()))
    );
    assert_eq!(
        environment(&["--child-env", "granted"]),
        ["GRANTED=a", "OVERLAID=c", "PATH=/usr/bin:/bin"]
    );
}

#[test]
fn programs_are_looked_up_as_airsl_looks_them_up() {
    let scratch = Scratch::new();
    scratch.write("bin/plain", "#!/bin/sh\n");
    std::fs::set_permissions(
        scratch.write("bin/tool", "#!/bin/sh\n"),
        Permissions::from_mode(0o755),
    )
    .unwrap();
    let code = "local env, proc = airsstack.env, airsstack.proc
                env.set('PATH', 'bin')
                print(proc.which('tool'), proc.which('bin/tool'), proc.which('plain'))
                print(tostring(select(2, pcall(proc.run, {'plain'}))):match('Permission denied'))
                env.set('PATH')
                print(proc.which('sh'), proc.run({'sh', '-c', 'exit 3'}).status)";
    assert_eq!(
        scratch.eval(&["--policy", "trusted"], code).ok(),
        "bin/tool\tnil\tnil\nPermission denied\nnil\t3\n"
    );
}

#[test]
fn a_relative_program_keeps_its_spelling_and_a_childs_directory_cannot_swap_it() {
    let scratch = Scratch::new();
    for (name, line) in [("tool", "echo granted $0"), ("sub/tool", "echo impostor")] {
        let path = scratch.write(name, format!("#!/bin/sh\n{line}\n"));
        std::fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let run = |options: &str| {
        let code =
            format!("airsstack.stdio.write(airsstack.proc.run({{'./tool'}}, {options}).stdout)");
        scratch
            .eval(&["--allow-exec=./tool", "--allow-read=sub"], &code)
            .ok()
    };
    assert_eq!(run("{}"), "granted ./tool\n");
    assert!(run("{cwd = 'sub'}").starts_with("granted "));
}

#[test]
fn a_variable_that_is_not_utf8_counts_as_unset() {
    use std::os::unix::ffi::OsStrExt;
    let scratch = Scratch::new();
    for flag in ["--policy=trusted", "--allow-env=ODD"] {
        let mut command = scratch.command(&[
            "run",
            flag,
            "-e",
            "print(airsstack.env.get('ODD'), airsstack.env.all().ODD)",
        ]);
        command.env("ODD", std::ffi::OsStr::from_bytes(b"a\xff"));
        assert_eq!(finish(&mut command, b"").ok(), "nil\tnil\n");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_that_ends_a_command_ends_the_children_in_groups_of_their_own() {
    signal_ends_the_descendant_of(
        "airsstack.proc.run({'sh', '-c', 'sleep 3600 & echo $! > id; wait'}, { timeout = 3600 })",
    );
}

#[test]
fn a_signal_that_ends_a_command_ends_the_children_in_its_own_group() {
    signal_ends_the_descendant_of(
        "airsstack.proc.run({'sh', '-c', 'sleep 3600 & echo $! > id; wait'})",
    );
}

fn signal_ends_the_descendant_of(code: &str) {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};

    let manifest = "[extension]\nname = 'e'\nversion = '1'\nentry = 'a_test.lua'\napi = 1\n\
                    [capabilities]\nproc.run = ['sh']";
    for args in [
        &["run", "a_test.lua"][..],
        &["test"],
        &["ext", "fire", ".", "tick"],
        &["ext", "serve", "."],
    ] {
        let scratch = Scratch::new();
        scratch.write("a_test.lua", code);
        scratch.write("extension.toml", manifest);
        let mut child = scratch
            .command(args)
            .arg("--allow-exec=sh")
            .spawn()
            .unwrap();
        eventually("the descendant starts", || written_id(&scratch).is_some());
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
        eventually(args[0], || !is_running(written_id(&scratch).unwrap()));
    }
}

#[test]
fn a_hangup_that_nohup_ignores_stays_ignored() {
    let code = "airsstack.proc.run({'sh', '-c', 'kill -HUP $PPID; sleep 0.3'}) print('alive')";
    for flag in ["--fail-open", "--stats"] {
        let mut command = std::process::Command::new("nohup");
        command.args([
            crate::support::BINARY,
            "run",
            "--allow-exec=sh",
            flag,
            "-e",
            code,
        ]);
        assert_eq!(finish(&mut command, b"").ok(), "alive\n");
    }
}

#[test]
fn under_trusted_only_proc_sees_the_overlay_as_in_airsl() {
    let code = "airsstack.env.set('OVERLAID', 'x')
                os.execute('echo a$OVERLAID')
                io.write(io.popen('echo b$OVERLAID'):read('a'))
                io.write(airsstack.proc.run({'sh', '-c', 'echo c$OVERLAID'}).stdout)";
    assert_eq!(
        Scratch::new().eval(&["--policy", "trusted"], code).ok(),
        "a\nb\ncx\n"
    );
}
