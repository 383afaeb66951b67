//! Runs the guest's set-up once, at build time, and keeps the resulting memory as its data.

use anyhow::{Context, Result};
use walrus::ir::Value;
use walrus::{ConstExpr, DataKind, ImportKind, Module};

const SET_UP: [&str; 2] = ["__wasm_call_ctors", "airsl_initialize"];
const WASM_PAGE: usize = 65536;
/// Stretches of this many zero bytes are left out of the data.
const GAP: usize = 256;

/// Removes the WASI preview 1 imports that libc and Rust's `std` mention.
///
/// The guest talks to WASI 0.2 directly, so it needs no adapter, whose state a snapshot would
/// freeze.
pub fn stub_preview1(module: &mut Module) -> Result<()> {
    let imports: Vec<_> = module
        .imports
        .iter()
        .filter(|import| import.module == "wasi_snapshot_preview1")
        .filter_map(|import| match import.kind {
            ImportKind::Function(function) => Some((function, import.name == "random_get")),
            _ => None,
        })
        .collect();
    for (function, seeds_hash_maps) in imports {
        module.replace_imported_func(function, |(body, _)| {
            // Fixed hash keys keep fuel repeatable, and fuel bounds what collisions can cost.
            if seeds_hash_maps {
                body.i32_const(0);
            } else {
                body.unreachable();
            }
        })?;
    }
    Ok(())
}

/// `wasm` is `module`, encoded. Its globals need no saving: they are at rest between calls.
pub fn take(module: &mut Module, wasm: &[u8]) -> Result<()> {
    let contents = memory_after_set_up(wasm)?;
    for name in SET_UP {
        module.exports.remove(name)?;
    }
    let stale: Vec<_> = module.data.iter().map(walrus::Data::id).collect();
    for segment in stale {
        module.data.delete(segment);
    }
    let memory = module.memories.iter_mut().next().context("no memory")?;
    memory.initial = (contents.len() / WASM_PAGE) as u64;
    memory.data_segments.clear();

    let is_zero = |block: &&[u8]| block.iter().all(|&byte| byte == 0);
    let blocks: Vec<&[u8]> = contents.chunks(GAP).collect();
    let mut start = 0;
    for run in blocks.chunk_by(|a, b| is_zero(a) == is_zero(b)) {
        if !is_zero(&run[0]) {
            let kind = DataKind::Active {
                memory: memory.id(),
                offset: ConstExpr::Value(Value::I32(i32::try_from(start)?)),
            };
            memory
                .data_segments
                .insert(module.data.add(kind, run.concat()));
        }
        start += run.len() * GAP;
    }
    Ok(())
}

fn memory_after_set_up(wasm: &[u8]) -> Result<Vec<u8>> {
    let engine = wasmi::Engine::default();
    let module = wasmi::Module::new(&engine, wasm)?;
    let mut linker = wasmi::Linker::<()>::new(&engine);
    for import in module.imports() {
        let ty = import.ty().func().context("an import is not a function")?;
        let refusal = format!("set-up called the host: {}", import.name());
        linker.func_new(
            import.module(),
            import.name(),
            ty.clone(),
            move |_, _, _| Err(wasmi::Error::new(refusal.clone())),
        )?;
    }
    let mut store = wasmi::Store::new(&engine, ());
    let instance = linker.instantiate_and_start(&mut store, &module)?;
    for name in SET_UP {
        let function = instance.get_typed_func::<(), ()>(&store, name)?;
        function.call(&mut store, ())?;
    }
    let memory = instance.get_memory(&store, "memory").context("no memory")?;
    Ok(memory.data(&store).to_vec())
}
