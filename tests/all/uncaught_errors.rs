//! What a script's own code sees of an error that nothing catches.

use airsl_wasm::{Engine, Error, Policy, Script};

use crate::support::Scratch;

/// Raises the value of the expression `raised`, and says whether `__close` was given that value.
fn transaction(raised: &str) -> String {
    format!(
        "local raised = {raised}
         local tx <close> = setmetatable({{}}, {{ __close = function(_, cause)
           print(rawequal(cause, raised) and 'ROLLBACK' or 'COMMIT')
         end }})
         error(raised, 0)"
    )
}

#[test]
fn a_closing_variable_is_given_the_very_value_that_was_raised() {
    for (raised, reported) in [
        ("'payment failed'", "payment failed"),
        ("{}", "a table with no __tostring"),
        ("3.0", "3.0"),
        ("select(2, pcall(airsstack.fs.read, 'x'))", "fs.read denied"),
    ] {
        let ran = Scratch::new().eval(&[], &transaction(raised));
        assert_eq!(ran.fails(1, &[reported]).stdout, "ROLLBACK\n", "{raised}");
    }
}

#[test]
fn a_closing_variable_sees_the_error_in_a_called_function() {
    let engine = Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap();
    let source = format!("function pay() {} end", transaction("'declined'"));
    engine.eval(&Script::from_source(source)).result.unwrap();
    let run = engine.call::<()>("pay", ());
    assert_eq!(run.stdout, b"ROLLBACK\n");
    assert!(matches!(run.result, Err(Error::Runtime(error)) if error.message == "declined"));
}

#[test]
fn a_closing_variable_sees_the_error_in_an_extension() {
    let scratch = Scratch::new();
    scratch.write(
        "e/extension.toml",
        "[extension]\nname = 'e'\nversion = '1'\nentry = 'main.lua'\napi = 1\n",
    );
    let handler = transaction("'declined'");
    scratch.write(
        "e/main.lua",
        format!("airsstack.ext.on('pay', function() {handler} end)"),
    );
    let ran = scratch.run(&["ext", "fire", "e", "pay"]);
    assert_eq!(ran.fails(1, &["declined"]).stdout, "ROLLBACK\n");
}

#[test]
fn an_error_while_closing_replaces_the_first() {
    let code = "local outer <close> = setmetatable({}, { __close = function(_, cause) print(cause) end })
        local inner <close> = setmetatable({}, { __close = function(_, cause) error(cause .. ' twice', 0) end })
        error('failed', 0)";
    let ran = Scratch::new().eval(&[], code).fails(1, &["failed twice"]);
    assert_eq!(ran.stdout, "failed twice\n");
}

#[test]
fn load_returns_the_error_of_its_reader() {
    let code = "print(load(function() error('unreadable', 0) end))";
    let printed = Scratch::new().eval(&["--policy", "trusted"], code).ok();
    assert_eq!(printed, "nil\tunreadable\n");
}

#[test]
fn a_modules_syntax_error_is_reported_in_that_module_under_luas_own_require() {
    let scratch = crate::support::Scratch::new();
    let module = scratch.write("broken.lua", "\nlocal = 1");
    scratch.write("main.lua", "require('broken')");
    let arguments = [
        "run", "--policy", "standard", "--report", "report", "main.lua",
    ];
    scratch.run(&arguments).fails(1, &["broken.lua:2:"]);
    let report: serde_json::Value = serde_json::from_str(&scratch.read("report")).unwrap();
    assert_eq!(report["error"]["file"], module.to_str().unwrap());
    assert_eq!(report["error"]["line"], 2);
}
