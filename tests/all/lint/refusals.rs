//! Literals that the policy would refuse.

use std::os::unix::fs::symlink;

use super::{expect, findings};
use crate::support::Scratch;
use crate::support::http_server::Server;

fn workplace() -> Scratch {
    let scratch = Scratch::new();
    for file in ["in/a", "out/a", "both/a", "secret/a"] {
        scratch.write(file, "text");
    }
    symlink("../secret/a", scratch.path("both/link")).unwrap();
    scratch
}

/// The linter must report exactly the calls that a run is then denied, and in the same words.
#[track_caller]
fn agrees_with_a_run(flags: &[&str], calls: &[String]) {
    let scratch = workplace();
    let wrapped = calls
        .iter()
        .map(|call| format!("try(function() return {call} end)\n"));
    let start = "local function try(f) local _, a, b = pcall(f) print((tostring(b or a):gsub('\\n', ' '))) end \
                 local fs, env, proc, http = airsstack.fs, airsstack.env, airsstack.proc, airsstack.http ";
    scratch.write("main.lua", start.to_owned() + &wrapped.collect::<String>());
    let args = [flags, &["main.lua"]].concat();
    let found = findings(&scratch, &args);
    assert_eq!(scratch.read("out/a"), "text", "the linter wrote");
    let output = scratch.run(&[&["run"], &args[..]].concat()).ok();
    assert_eq!(output.lines().count(), calls.len());
    let mut denied = 0;
    for (index, (call, answer)) in calls.iter().zip(output.lines()).enumerate() {
        let finding = found.iter().find(|found| found["line"] == index + 1);
        let message = finding.map(|found| found["message"].as_str().unwrap());
        let reason = message.map(|text| text.split_once(" would be denied: ").unwrap().1);
        assert_eq!(
            reason.is_some(),
            answer.contains("(allow it with"),
            "{call}: {answer}"
        );
        assert!(
            answer.contains(reason.unwrap_or_default()),
            "{call}: {answer} {reason:?}"
        );
        denied += usize::from(reason.is_some());
    }
    assert!(0 < denied && denied < calls.len());
}

#[test]
fn every_function_that_takes_a_path_is_judged_as_in_a_run() {
    let forms = [
        "fs.read(P)",
        "fs.read_bytes(P)",
        "fs.read_lines(P)",
        "fs.lines(P)",
        "fs.exists(P)",
        "fs.is_file(P)",
        "fs.is_dir(P)",
        "fs.stat(P)",
        "fs.lstat(P)",
        "fs.canonicalize(P)",
        "fs.list(P)",
        "fs.walk(P)",
        "airsstack.glob.walk(P, '*')",
        "airsstack.csv.rows(P)",
        "airsstack.hash.hash_file(P)",
        "fs.same_content('in/a', P)",
        "io.lines(P)",
        "io.open(P)",
        "io.open(P, 'r+')",
        "io.open(P, 'ab')",
        "io.input(P)",
        "io.output(P)",
        "fs.write(P, '')",
        "fs.append(P, '')",
        "fs.atomic_write(P, '')",
        "fs.create_exclusive(P)",
        "fs.mkdir(P)",
        "fs.copy(P, 'out/b')",
        "fs.copy('in/a', P)",
        "fs.rename('out/none', P)",
        "os.rename('out/none', P)",
        "fs.remove(P)",
        "fs.remove_dir(P)",
        "os.remove(P)",
    ];
    let paths = [
        "'in/a'",
        "[[out/a]]",
        "'both/' .. \"a\"",
        "'in/../secret/a'",
        "'both/link'",
    ];
    let calls = forms
        .iter()
        .flat_map(|form| paths.map(|path| form.replace('P', path)));
    let grants = [
        "--policy=standard",
        "--allow-read=in",
        "--allow-write=out",
        "--allow-read=both",
        "--allow-write=both",
    ];
    // Once the link has been removed, a run and the linter look at different files.
    let calls = calls.filter(|call| {
        !call.contains("remove_dir('both/link") && !call.contains("os.remove('both/link")
    });
    agrees_with_a_run(&grants, &Vec::from_iter(calls));
}

#[test]
fn variables_and_programs_are_judged_as_in_a_run() {
    let calls = [
        "env.get('APP_MODE')",
        "env.get('HOME')",
        "env.set('OTHER', '1')",
        "proc.which('true')",
        "proc.which('false')",
        "proc.run{ 'true' }",
        "proc.run{ '/bin/true' }",
        "proc.run({ 'true' }, { env = { APP_A = '1' } })",
        "proc.run({ 'true' }, { env = { OTHER = '1' } })",
        "proc.run({ 'true' }, { cwd = 'in' })",
        "proc.run({ 'true' }, { cwd = 'secret' })",
        "os.getenv('HOME')",
        "io.popen('true')",
        "os.execute('true')",
    ];
    let grants = [
        "--policy=standard",
        "--allow-env-prefix=APP_",
        "--allow-exec=true",
        "--allow-read=in",
    ];
    agrees_with_a_run(&grants, &calls.map(Into::into));
}

#[test]
fn requests_are_judged_as_in_a_run_and_the_linter_sends_none() {
    let (granted, other) = (Server::start(), Server::start());
    let (inside, outside, elsewhere) = (granted.url("/v1/a"), granted.url("/v2"), other.url("/"));
    let grant = format!("--allow-net=GET {}/v1", granted.address);
    let calls = [
        format!("http.request{{ url = '{inside}' }}"),
        format!("http.request{{ url = '{inside}', method = 'delete' }}"),
        format!("http.request{{ url = '{inside}', json = {{}} }}"),
        format!("http.request{{ url = '{inside}', save = 'secret/b' }}"),
        format!("http.request{{ url = '{outside}' }}"),
        format!("http.request{{ url = '{elsewhere}' .. #arg }}"),
        format!(
            "http.request{{ url = '{}' .. ('v1'):lower() }}",
            granted.url("/")
        ),
        format!("http.request_all{{ {{ url = '{elsewhere}' }} }}[1].error"),
    ];
    agrees_with_a_run(&[&grant], &calls);
    assert_eq!((granted.seen().len(), other.seen().len()), (2, 0));
}

#[test]
fn only_what_is_certain_is_reported() {
    let cases = [
        (
            "local file = 'secret/a' airsstack.fs.read(file)",
            "refused at file: fs.read would be denied",
        ),
        (
            "local file = 'secret/a' file = arg[1] airsstack.fs.read(file)",
            "",
        ),
        ("airsstack.fs.read('secret/' .. arg[1])", ""),
        ("airsstack.http.request{ url = 'http://' .. arg[1] }", ""),
        (
            "airsstack.fs.read = print airsstack.fs.read('secret/a')",
            "",
        ),
        ("require('lfs').chdir('in') airsstack.fs.read('a')", ""),
    ];
    expect(
        &workplace(),
        &["--policy=standard", "--allow-read=in"],
        &cases,
    );
    expect(&workplace(), &["--policy=trusted"], &[(cases[0].0, "")]);
    expect(
        &workplace(),
        &[],
        &[("io.open('secret/a')", "not-in-policy at io")],
    );
}

#[test]
fn a_script_that_is_ready_for_a_refusal_is_left_alone() {
    let cases = [
        ("pcall(function() return airsstack.fs.read 'a' end)", ""),
        ("local f = io.open 'a' if f then f:close() end", ""),
        ("local _, why = io.open 'a' if why then print(why) end", ""),
        (
            "local f, why f, why = io.open 'a' if why then return end",
            "",
        ),
        ("local function f() airsstack.fs.read 'a' end pcall(f)", ""),
        (
            "local f = function() airsstack.fs.read 'a' end pcall(f)",
            "",
        ),
        (
            "local function f() airsstack.fs.read 'a' end f()",
            "refused at 'a'",
        ),
        (
            "local f f = io.open 'a' or io.open 'b' if f == nil then return end",
            "",
        ),
        ("if not os.remove 'a' then print 'kept' end", ""),
        (
            "return airsstack.ext.granted().env.A and airsstack.env.get 'A'",
            "",
        ),
        ("pcall(print, airsstack.fs.read 'a')", "refused at 'a'"),
        (
            "local f = assert(io.open 'a') if f then end",
            "refused at 'a'",
        ),
        ("local f = io.open 'a' f:read()", "refused at 'a'"),
        ("if airsstack.fs.exists 'a' then end", "refused at 'a'"),
    ];
    let scratch = Scratch::new();
    expect(&scratch, &["--policy=standard"], &cases);
    for (code, said) in cases {
        let ran = scratch.eval(&["--policy=standard"], code);
        assert_eq!(ran.code == 0, said.is_empty(), "{code}: {ran:?}");
    }
}
