//! Module functions that airsl lacks. Those that need no grant are run under `pure`, which has none.

use crate::support::Scratch;
use crate::support::scripts::{printed, raises};

const PURE: [&str; 2] = ["--policy", "pure"];

#[test]
fn exit_cannot_be_caught_under_any_preset() {
    let scratch = Scratch::new();
    for preset in ["pure", "confined", "trusted"] {
        let ran = scratch.eval(
            &["--policy", preset],
            "print('before') pcall(airsstack.proc.exit, 2) print('after')",
        );
        assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (2, "before\n", ""));
    }
    assert_eq!(
        scratch
            .eval(
                &[],
                "coroutine.resume(coroutine.create(airsstack.proc.exit)) error('after')"
            )
            .ok(),
        ""
    );
    raises(
        &scratch,
        &PURE,
        &["proc.exit(256)", "proc.exit(-1)", "proc.exit('2')"].map(|code| (code, "from 0 to 255")),
    );
}

#[test]
fn a_child_gets_its_input_directory_and_variables() {
    let scratch = Scratch::new();
    scratch.write("work/file", "from the file ");
    let flags = [
        "--allow-exec",
        "sh",
        "--allow-read",
        "work",
        "--allow-env",
        "WORD",
    ];
    let code = "print(proc.run({'sh', '-c', 'cat file -; printf $WORD'}, { stdin = 'from stdin ', cwd = 'work', env = { WORD = 'set' } }).stdout)";
    assert_eq!(
        printed(&scratch, &flags, code),
        "from the file from stdin set"
    );
    raises(
        &scratch,
        &flags,
        &[
            (
                "proc.run({'sh'}, { cwd = '.' })",
                "outside the granted read roots",
            ),
            (
                "proc.run({'sh'}, { env = { OTHER = '1' } })",
                "`OTHER` is not granted",
            ),
            (
                "proc.run({'sh', '-c', 'sleep 600'}, { timeout = 0.1 })",
                "timed out after 100ms",
            ),
            ("proc.run({'sh'}, { cwd = 'work/missing' })", "No such file"),
            ("proc.run({'sh'}, { timeout = 0 })", "`timeout` must be"),
            ("proc.run({'sh'}, { input = '' })", "unknown option `input`"),
        ],
    );
}

#[test]
fn bytes_lines_and_links_are_read_inside_a_root_only() {
    let scratch = Scratch::new();
    scratch.write("in/binary", b"\0\xff");
    scratch.write("in/text", "one\r\n\ntwo");
    scratch.write("outside", "x");
    std::os::unix::fs::symlink("text", scratch.path("in/link")).unwrap();
    let flags = ["--allow-read", "in"];
    let code = "print(hash.hex(fs.read_bytes('in/binary')), fs.lstat('in/link').kind, fs.stat('in/link').kind)
        for line in fs.lines('in/text') do print('<' .. line .. '>') end";
    assert_eq!(
        printed(&scratch, &flags, code),
        "00ff\tsymlink\tfile\n<one>\n<>\n<two>"
    );
    for name in ["read_bytes", "lines", "lstat"] {
        raises(
            &scratch,
            &flags,
            &[
                (
                    &format!("fs.{name}('outside')"),
                    &format!("fs.{name} denied"),
                ),
                (&format!("fs.{name}('in/missing')"), "No such file"),
                (&format!("fs.{name}({{}})"), "bad argument"),
            ],
        );
    }
}

#[test]
fn lines_reads_a_file_larger_than_the_memory_limit() {
    let scratch = Scratch::new();
    scratch.write("large", ("x".repeat(199) + "\n").repeat(20_000));
    let flags = ["--allow-read", ".", "--memory-limit", "1MiB"];
    assert_eq!(
        printed(
            &scratch,
            &flags,
            "local n = 0 for line in fs.lines('large') do n = n + #line end print(n)"
        ),
        "3980000"
    );
    raises(
        &scratch,
        &flags,
        &[("fs.read_lines('large')", "not enough memory")],
    );
}

#[test]
fn the_functions_that_need_no_grant_give_the_known_answers() {
    let scratch = Scratch::new();
    for (expression, expected) in [
        (
            "json.encode{ a = json.null, b = json.array(), c = {} }",
            r#"{"a":null,"b":[],"c":{}}"#,
        ),
        ("json.decode('[null]')[1] == json.null", "true"),
        ("regex.locate('b+', 'abbcb')", "2\t3"),
        ("regex.locate('b+', 'abbcb', 4)", "5\t5"),
        (
            "regex.compile('é').locate('aé'), regex.locate('x', 'a')",
            "2\tnil",
        ),
        (
            "time.parse('2024-02-29', '%Y-%m-%d'), time.parse('1970-01-01 01:00', '%Y-%m-%d %H:%M')",
            "1709164800\t3600",
        ),
        // RFC 4231, case 2, and RFC 4648.
        (
            "hash.hmac_sha256('Jefe', 'what do ya want for nothing?')",
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
        ),
        (
            "base64.encode('fooba'), base64.decode('Zm9v\\r\\nYg=='), base64.decode('Zm8')",
            "Zm9vYmE=\tfoob\tfo",
        ),
    ] {
        assert_eq!(
            printed(&scratch, &PURE, &format!("print({expression})")),
            expected
        );
    }
}

#[test]
fn the_functions_that_need_no_grant_name_a_bad_argument() {
    raises(
        &Scratch::new(),
        &PURE,
        &[
            ("json.array(1)", "bad argument"),
            (
                "json.array(setmetatable({}, {}))",
                "already has a metatable",
            ),
            ("regex.locate('(', 'a')", "not a valid regular expression"),
            ("regex.locate('a', 'é', 2)", "middle of a character"),
            (
                "time.parse('2023-02-29', '%Y-%m-%d')",
                "is not a time in the format",
            ),
            ("hash.hmac_sha256('key')", "bad argument"),
            ("base64.encode({})", "bad argument"),
            ("base64.decode('a*bc')", "not valid base64"),
        ],
    );
}

#[test]
fn lib_adds_a_root_after_the_scripts_own() {
    let scratch = Scratch::new();
    scratch.write("app/main.lua", "print(require('both'), (require(arg[1])))");
    scratch.write("app/both.lua", "return 'own'");
    scratch.write("lib/both.lua", "return 'lib'");
    scratch.write("lib/shared/init.lua", "return 'shared'");
    assert_eq!(
        scratch
            .run(&["run", "--lib", "lib", "app/main.lua", "shared"])
            .ok(),
        "own\tshared\n"
    );
    scratch
        .run(&["run", "app/main.lua", "shared"])
        .fails(1, &["module `shared` not found", "--lib"]);
    scratch
        .run(&["run", "--lib", "lib", "app/main.lua", "../app/both"])
        .fails(1, &["invalid require target"]);
}

#[test]
fn a_whole_float_is_an_exit_code_and_a_list_is_no_environment() {
    let scratch = Scratch::new();
    assert_eq!(scratch.eval(&[], "airsstack.proc.exit(4 / 2)").code, 2);
    raises(
        &scratch,
        &["--policy", "trusted"],
        &[
            (
                "proc.run('ls -l')",
                "proc.run: bad argument #1: give the program",
            ),
            (
                "http.request('/a')",
                "http.request: bad argument #1: give a table",
            ),
            ("proc.exit(2.5)", "must be an integer"),
            (
                "proc.run({'env'}, { env = { 'A=b' } })",
                "proc.run: `env` must be a table of",
            ),
            (
                "proc.run({'env'}, { cwd = {} })",
                "proc.run: `cwd` must be UTF-8 text",
            ),
        ],
    );
}
