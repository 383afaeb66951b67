//! Small modules, rewritten and then run in an interpreter.

use wasmi::{Engine, Linker, Module, Store, TrapCode};

use super::rewrite;

const STACK_TOP: i32 = 1024;

const TRY: &str = "(call_indirect (type $body) (local.get 1) (local.get 2) (local.get 0))";

/// A module like the guest. `$step` appends a digit to a trace, which `run` returns after it has
/// called `$body` under `airsl_try`. `table` lists the functions after `$body` in the table.
fn module(try_body: &str, table: &str, functions: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(module
            (type $body (func (param i32 i32)))
            (global $__stack_pointer (export "stack") (mut i32) (i32.const {STACK_TOP}))
            (global $trace (mut i32) (i32.const 0))
            (table $table 8 funcref)
            (elem (i32.const 0) $body {table})
            (func $airsl_throw unreachable)
            (func $airsl_try (param i32 i32 i32) {try_body})
            (func $step (param i32)
                (global.set $trace
                    (i32.add (i32.mul (global.get $trace) (i32.const 10)) (local.get 0))))
            (func $throw_if (param i32) (if (local.get 0) (then (call $airsl_throw) unreachable)))
            (func (export "run") (param i32) (result i32)
                (global.set $trace (i32.const 0))
                (call $airsl_try (i32.const 0) (local.get 0) (i32.const 0))
                (call $step (i32.const 9))
                (global.get $trace))
            {functions})"#
    ))
    .unwrap()
}

/// The traces of one instance, whose `$body` is told first to throw and then not to.
fn traces(table: &str, functions: &str) -> [Result<i32, TrapCode>; 2] {
    let wasm = rewrite(&module(TRY, table, functions)).unwrap().emit_wasm();
    let engine = Engine::default();
    let mut store = Store::new(&engine, ());
    let instance = Linker::new(&engine)
        .instantiate_and_start(&mut store, &Module::new(&engine, wasm).unwrap())
        .unwrap();
    let run = instance.get_typed_func::<i32, i32>(&store, "run").unwrap();
    let stack = instance.get_global(&store, "stack").unwrap();
    [1, 0].map(|throws| {
        let trace = run.call(&mut store, throws);
        assert_eq!(stack.get(&store).i32(), Some(STACK_TOP));
        trace.map_err(|error| error.as_trap_code().unwrap())
    })
}

#[track_caller]
fn assert_refused(wasm: &[u8], reason: &str) {
    let error = format!("{:#}", rewrite(wasm).expect_err("the pass accepted it"));
    assert!(error.contains(reason), "{error}");
}

#[test]
fn a_throw_leaves_every_kind_of_block_and_skips_the_rest() {
    for (open, close) in [
        ("", ""),
        ("(block", ")"),
        ("(loop", ")"),
        ("(if (i32.const 1) (then", "))"),
        ("(if (i32.const 0) (then) (else (loop (block", "))))"),
    ] {
        let body = format!(
            "(func $body (type $body)
                (call $step (i32.const 1))
                {open} (call $throw_if (local.get 0)) (call $step (i32.const 2)) {close}
                (call $step (i32.const 3)))"
        );
        assert_eq!(traces("", &body), [Ok(19), Ok(1239)], "{open}");
    }
}

#[test]
fn a_throw_passes_through_functions_of_any_result_type() {
    for (results, values, drops) in [
        ("i32", "(i32.const 1)", "drop"),
        ("i64", "(i64.const 1)", "drop"),
        ("f32 f64", "(f32.const 1) (f64.const 1)", "drop drop"),
        ("v128", "(v128.const i64x2 1 1)", "drop"),
    ] {
        let functions = format!(
            "(func $body (type $body) (call $middle (local.get 0)) {drops} (call $step (i32.const 1)))
             (func $middle (param i32) (result {results}) {values} (call $throw_if (local.get 0)))"
        );
        assert_eq!(traces("", &functions), [Ok(9), Ok(19)], "{results}");
    }
}

#[test]
fn a_function_that_can_throw_still_gives_its_result_by_every_way_out() {
    for way_out in ["", "return", "(br 0)", "(br_table 0 0 (i32.const 1))"] {
        let functions = format!(
            "(func $body (type $body) (call $step (call $seven (local.get 0))))
             (func $seven (param i32) (result i32)
                (call $throw_if (local.get 0)) (i32.const 7) {way_out})"
        );
        assert_eq!(traces("", &functions), [Ok(9), Ok(79)], "{way_out}");
    }
}

#[test]
fn a_throw_passes_through_indirect_calls_and_recursion() {
    let functions = "
        (func $body (type $body) (call $down (local.get 0) (i32.const 2)))
        (func $down (param i32 i32)
            (if (local.get 1)
                (then (call $down (local.get 0) (i32.sub (local.get 1) (i32.const 1))))
                (else (call_indirect (param i32) (local.get 0) (i32.const 1))))
            (call $step (i32.const 1)))";
    assert_eq!(traces("$throw_if", functions), [Ok(9), Ok(1119)]);
}

#[test]
fn the_throw_itself_may_be_called_indirectly() {
    let body = "(func $body (type $body)
        (if (local.get 0) (then (call_indirect (i32.const 1))))
        (call $step (i32.const 1)))";
    assert_eq!(traces("$airsl_throw", body), [Ok(9), Ok(19)]);
}

#[test]
fn the_nearest_try_catches_and_restores_the_stack_pointer() {
    let functions = "
        (func $body (type $body)
            (call $airsl_try (i32.const 1) (local.get 0) (i32.const 0))
            (call $step (i32.const 2))
            (call $throw_if (i32.const 0))
            (call $step (i32.const 3)))
        (func $inner (type $body)
            (global.set $__stack_pointer (i32.sub (global.get $__stack_pointer) (i32.const 16)))
            (call $throw_if (local.get 0))
            (call $step (i32.const 1))
            (global.set $__stack_pointer (i32.add (global.get $__stack_pointer) (i32.const 16))))";
    assert_eq!(traces("$inner", functions), [Ok(239), Ok(1239)]);
}

#[test]
fn unreachable_code_after_a_call_that_did_not_throw_still_traps() {
    let body = "(func $body (type $body) (call $throw_if (local.get 0)) unreachable)";
    assert_eq!(
        traces("", body),
        [Ok(9), Err(TrapCode::UnreachableCodeReached)]
    );
}

#[test]
fn instructions_that_could_hide_a_throw_fail_the_build() {
    for instructions in [
        "(return_call $airsl_throw)",
        "(return_call_indirect (i32.const 1))",
        "(call_ref $body (i32.const 0) (i32.const 0) (ref.func $body))",
        "(try_table (call $airsl_throw))",
        "try call $airsl_throw catch_all end",
        "(table.set (i32.const 1) (ref.func $body))",
    ] {
        let body = format!("(func $body (type $body) {instructions})");
        assert_refused(&module(TRY, "", &body), "does not know a construct");
    }
}

#[test]
fn a_table_whose_contents_are_not_listed_fails_the_build() {
    for (item, reason) in [
        (r#"(export "table" (table $table))"#, "imported or exported"),
        (
            "(elem (i32.const 1) funcref (ref.func $airsl_throw))",
            "the unwinding pass",
        ),
    ] {
        let functions = format!("(func $body (type $body)) {item}");
        assert_refused(&module(TRY, "", &functions), reason);
    }
}

#[test]
fn a_try_that_could_leave_the_flag_set_fails_the_build() {
    for try_body in [format!("{TRY} return"), format!("{TRY} {TRY}")] {
        let wasm = module(&try_body, "", "(func $body (type $body))");
        assert_refused(&wasm, "must be one indirect call");
    }
}

#[test]
fn a_module_whose_placeholders_were_inlined_fails_the_build() {
    let wasm = wat::parse_str("(module (func $airsl_throw))").unwrap();
    assert_refused(&wasm, "no function named `airsl_try`");
}
