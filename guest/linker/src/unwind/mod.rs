//! Lua's `longjmp` without the wasm exceptions proposal.
//!
//! `airsl_throw` sets a global flag, every caller that can reach it returns as soon as the flag
//! is set, and `airsl_try` clears it. Frames are skipped without drops, as under `longjmp`.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use walrus::ir::{self, Instr, InstrSeqId, Value};
use walrus::{
    ConstExpr, ElementItems, FunctionId, GlobalId, LocalFunction, Module, Table, TypeId, ValType,
};
use wasmparser::{Validator, WasmFeatures};

#[cfg(test)]
mod tests;

/// The wasm that this pass understands. Other proposals add ways to call, to nest code or to fill
/// a table, and a throw that took one of those would go unnoticed.
const UNDERSTOOD: WasmFeatures = WasmFeatures::LIME1
    .union(WasmFeatures::BULK_MEMORY)
    .union(WasmFeatures::SIMD);

pub fn rewrite(wasm: &[u8]) -> Result<Module> {
    Validator::new_with_features(UNDERSTOOD)
        .validate_all(wasm)
        .context("the unwinding pass does not know a construct in this module")?;
    let mut module = crate::parse(wasm)?;
    let named = |name| {
        let function = module.funcs.by_name(name);
        function.with_context(|| format!("the module has no function named `{name}`"))
    };
    let (throw, catch) = (named("airsl_throw")?, named("airsl_try")?);
    let flag = module
        .globals
        .add_local(ValType::I32, true, false, ConstExpr::Value(Value::I32(0)));

    let throwers = Throwers::find(&module, throw, catch)?;
    for (id, function) in module.funcs.iter_local_mut() {
        if id == throw {
            let mut body = function.builder_mut().func_body();
            body.instrs_mut().clear();
            body.i32_const(1).global_set(flag);
        } else if throwers.functions.contains(&id) {
            let results = module.types.results(function.ty());
            return_when_thrown(function, results, &throwers, flag)?;
        }
    }
    stop_unwinding_in(&mut module, catch, flag)?;
    Ok(module)
}

/// The functions that an indirect call can reach.
pub fn in_tables(module: &Module) -> Result<HashSet<FunctionId>> {
    let is_shared = |table: &Table| {
        table.import.is_some() || module.exports.get_exported_table(table.id()).is_some()
    };
    ensure!(
        !module.tables.iter().any(is_shared),
        "the unwinding pass cannot know what is in a table that is imported or exported"
    );
    let mut functions = HashSet::new();
    for element in module.elements.iter() {
        match &element.items {
            ElementItems::Functions(items) => functions.extend(items),
            ElementItems::Expressions(..) => {
                bail!("the unwinding pass cannot read a table that is filled by expressions")
            }
        }
    }
    Ok(functions)
}

/// The functions that can reach `airsl_throw` without passing `airsl_try`.
struct Throwers {
    functions: HashSet<FunctionId>,
    /// The types of those that an indirect call can reach.
    indirect: HashSet<TypeId>,
}

impl Throwers {
    fn find(module: &Module, throw: FunctionId, catch: FunctionId) -> Result<Self> {
        let in_table = in_tables(module)?;
        let mut found = Self {
            functions: HashSet::from([throw]),
            indirect: HashSet::new(),
        };
        loop {
            let known = found.functions.len();
            let reachable = found.functions.intersection(&in_table);
            found.indirect = reachable.map(|&id| module.funcs.get(id).ty()).collect();
            for (id, function) in module.funcs.iter_local() {
                if id != catch && !found.functions.contains(&id) && found.called_by(function) {
                    found.functions.insert(id);
                }
            }
            if found.functions.len() == known {
                return Ok(found);
            }
        }
    }

    fn called_by(&self, function: &LocalFunction) -> bool {
        blocks(function)
            .into_iter()
            .flat_map(|block| &function.block(block).instrs)
            .any(|(instr, _)| self.can_throw(instr))
    }

    fn can_throw(&self, instr: &Instr) -> bool {
        match instr {
            Instr::Call(call) => self.functions.contains(&call.func),
            Instr::CallIndirect(call) => self.indirect.contains(&call.ty),
            _ => false,
        }
    }
}

pub fn blocks(function: &LocalFunction) -> Vec<InstrSeqId> {
    let mut found = vec![function.entry_block()];
    let mut next = 0;
    while let Some(&block) = found.get(next) {
        for (instr, _) in &function.block(block).instrs {
            match instr {
                Instr::Block(ir::Block { seq }) | Instr::Loop(ir::Loop { seq }) => found.push(*seq),
                Instr::IfElse(arms) => found.extend([arms.consequent, arms.alternative]),
                _ => {}
            }
        }
        next += 1;
    }
    found
}

fn return_when_thrown(
    function: &mut LocalFunction,
    results: &[ValType],
    throwers: &Throwers,
    flag: GlobalId,
) -> Result<()> {
    // The body moves into a block of its own, so that every check can leave by one branch.
    let entry = function.entry_block();
    let original_blocks = blocks(function);
    let body = function.builder_mut().dangling_instr_seq(None).id();
    for block in original_blocks {
        let original = std::mem::take(&mut function.block_mut(block).instrs);
        let mut rewritten =
            function
                .builder_mut()
                .instr_seq(if block == entry { body } else { block });
        for (instr, _) in original {
            let throws = throwers.can_throw(&instr);
            rewritten.instr(instr);
            if throws {
                rewritten.global_get(flag).br_if(body);
            }
        }
    }
    function.builder_mut().instr_seq(body).return_();
    let mut outer = function.builder_mut().func_body();
    outer.instr(ir::Block { seq: body });
    for &result in results {
        outer.const_(zero(result)?);
    }
    Ok(())
}

fn zero(ty: ValType) -> Result<Value> {
    Ok(match ty {
        ValType::I32 => Value::I32(0),
        ValType::I64 => Value::I64(0),
        ValType::F32 => Value::F32(0.0),
        ValType::F64 => Value::F64(0.0),
        ValType::V128 => Value::V128(0),
        ValType::Ref(_) => bail!("a function that can throw returns a reference"),
    })
}

/// Skipped frames never ran their epilogues, so the stack pointer is restored here.
fn stop_unwinding_in(module: &mut Module, catch: FunctionId, flag: GlobalId) -> Result<()> {
    let stack_pointer = module
        .globals
        .iter()
        .find(|global| global.name.as_deref() == Some("__stack_pointer"))
        .context("__stack_pointer")?
        .id();
    let saved = module.locals.add(ValType::I32);
    let function = module.funcs.get_mut(catch).kind.unwrap_local_mut();
    // The flag is cleared at the end of the body, so nothing may leave early or follow the call.
    let is_one_call = match function.block(function.entry_block()).instrs.as_slice() {
        [arguments @ .., (Instr::CallIndirect(_), _)] => {
            arguments.iter().all(|(instr, _)| instr.is_local_get())
        }
        _ => false,
    };
    ensure!(is_one_call, "`airsl_try` must be one indirect call");
    function
        .builder_mut()
        .func_body()
        .global_get_at(0, stack_pointer)
        .local_set_at(1, saved)
        .local_get(saved)
        .global_set(stack_pointer)
        .i32_const(0)
        .global_set(flag);
    Ok(())
}
