//! Running a line of Lua through the command, and reading what it left.

use super::Scratch;

/// Makes each module a global, on the script's first line.
pub const MODULES: &str = "for name, module in pairs(airsstack) do _G[name] = module end ";

/// What `code` prints, less the last newline.
#[track_caller]
pub fn printed(scratch: &Scratch, flags: &[&str], code: &str) -> String {
    let output = scratch.eval(flags, &[MODULES, code].concat()).ok();
    output.strip_suffix('\n').unwrap_or(&output).into()
}

/// Asserts that each piece of code raises an error that can be caught and holds the fragment.
#[track_caller]
pub fn raises(scratch: &Scratch, flags: &[&str], cases: &[(&str, &str)]) {
    let attempt = |(code, _): &(&str, &str)| {
        format!("print((tostring(select(2, pcall(function() {code} end))):gsub('\\n', ' ')));")
    };
    let messages = printed(
        scratch,
        flags,
        &cases.iter().map(attempt).collect::<String>(),
    );
    assert_eq!(messages.lines().count(), cases.len(), "{messages}");
    for ((code, fragment), message) in cases.iter().zip(messages.lines()) {
        assert!(
            message.contains(fragment),
            "`{code}` gave {message:?}, not {fragment:?}"
        );
    }
}

/// A file that `--report` wrote, less what a clock decides.
pub fn report(scratch: &Scratch, name: &str) -> serde_json::Value {
    let mut report: serde_json::Value = serde_json::from_str(&scratch.read(name)).unwrap();
    report["wall_ms"].take();
    report["limits"]["timeout_ms"].take();
    report
}

/// The operation, target and verdict of each line of `audit.jsonl`.
pub fn audited(scratch: &Scratch) -> Vec<String> {
    let summary = |line: &str| {
        let record: serde_json::Value = serde_json::from_str(line).unwrap();
        let text = |key: &str| record[key].as_str().unwrap().to_owned();
        format!(
            "{} {} {}",
            text("operation"),
            text("target"),
            record["allowed"]
        )
    };
    scratch.read("audit.jsonl").lines().map(summary).collect()
}
