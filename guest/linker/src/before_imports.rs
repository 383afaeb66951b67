//! Has the guest run a function of its own ahead of every call to its host.
//!
//! That function delivers the output that is waiting. Done here, no new import can forget to.

use anyhow::{Result, ensure};
use walrus::ir::{Call, Instr};
use walrus::{FunctionKind, Module};

use crate::unwind::{blocks, in_tables};

const HOOK: &str = "airsl_before_import";

/// A module that exports no such function is left as it is.
pub fn insert(module: &mut Module) -> Result<()> {
    let Ok(hook) = module.exports.get_func(HOOK) else {
        return Ok(());
    };
    module.exports.remove(HOOK)?;
    let imports: Vec<_> = (module.funcs.iter())
        .filter(|function| matches!(function.kind, FunctionKind::Import(_)))
        .map(|function| function.id())
        .collect();
    let indirect = in_tables(module)?;
    ensure!(
        !imports.iter().any(|import| indirect.contains(import)),
        "an import is called through a table, where `{HOOK}` cannot go ahead of it"
    );
    for (_, function) in module.funcs.iter_local_mut() {
        for block in blocks(function) {
            let instructions = &mut function.block_mut(block).instrs;
            for (instruction, place) in std::mem::take(instructions) {
                if matches!(&instruction, Instr::Call(call) if imports.contains(&call.func)) {
                    instructions.push((Call { func: hook }.into(), place));
                }
                instructions.push((instruction, place));
            }
        }
    }
    Ok(())
}
