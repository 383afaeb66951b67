//! Runs a customer's Lua, and says what to bill for it.

use airsl_wasm::{Engine, Policy, Script};

fn main() -> airsl_wasm::Result<()> {
    let engine = Engine::builder().policy(Policy::confined()).build()?;
    let script = Script::from_source("function total(count, cents) return count * cents end");
    engine.eval(&script).result?;
    let run = engine.call::<i64>("total", (3, 250));
    println!("total {} for {} fuel", run.result?, run.usage.fuel);
    Ok(())
}
