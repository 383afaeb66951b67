use mlua::{Lua, Table, Value};

use super::{Module, options};
use crate::failure::{Raise, error};
use crate::platform::processes::{self, ExitStatus, Options};
use crate::stop;

const RUN: &str = "proc.run";

pub fn install(proc: &Module) -> mlua::Result<()> {
    proc.function("run", run)?;
    proc.function("which", |_, name: String| {
        processes::which(&name).or_raise("proc.which")
    })?;
    proc.function("exit", |_, code: Value| -> mlua::Result<()> {
        match code {
            Value::Nil => stop::exit(0),
            Value::Integer(code @ 0..=255) => stop::exit(code as i32),
            Value::Number(code @ 0.0..=255.0) if code.fract() == 0.0 => stop::exit(code as i32),
            _ => Err(error(
                "proc.exit: the code must be an integer from 0 to 255",
            )),
        }
    })
}

fn run(lua: &Lua, (argv, options): (Value, Value)) -> mlua::Result<Table> {
    if !argv.is_table() {
        return Err(error(
            "proc.run: bad argument #1: give the program and its arguments as a list, such as { 'ls', '-l' }",
        ));
    }
    let argv: Vec<String> = lua.unpack(argv)?;
    // airsl ignores extra arguments, so only a table is taken for options.
    let options = match options {
        Value::Table(options) => read_options(&options)?,
        _ => Options {
            stdin: None,
            cwd: None,
            env: Vec::new(),
            timeout_ms: None,
        },
    };
    let output = processes::run(&argv, &options).or_raise(RUN)?;
    let status = match output.status {
        ExitStatus::Code(code) => code,
        ExitStatus::Signal(_) => -1,
    };
    let result = lua.create_table_from([("status", status)])?;
    result.raw_set("stdout", lua.create_string(output.stdout)?)?;
    result.raw_set("stderr", lua.create_string(output.stderr)?)?;
    Ok(result)
}

fn read_options(table: &Table) -> mlua::Result<Options> {
    let options = options::Options::new(RUN, table, &["stdin", "cwd", "env", "timeout"])?;
    Ok(Options {
        stdin: options.bytes("stdin")?,
        cwd: options.text("cwd")?,
        env: options.text_by_name("env")?,
        timeout_ms: options.timeout_ms()?,
    })
}
