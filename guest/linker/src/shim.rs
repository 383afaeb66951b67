//! Moves a component's import shims into its main module.
//!
//! An import that needs the guest's memory cannot exist before the guest does. So the encoder gives
//! the guest a function of a shim module, which jumps through a table that is filled in afterwards.
//! wasmtime looks up each of those functions for every new instance; a module's own cost nothing.

use std::collections::HashMap;

use anyhow::{Context, Result};
use walrus::{ImportKind, Module, RefType};
use wasm_encoder::reencode::{ReencodeComponent, RoundtripReencoder};
use wasm_encoder::{Component, ComponentSectionId, InstanceSection, ModuleArg, RawSection};
use wasmparser::{Chunk, ComponentAlias, ExternalKind, Instance, Parser, Payload};

const MAIN_MODULE: u32 = 0;
const SHIM_INSTANCE: u32 = 0;
const SHIM_TABLE: &str = "$imports";
/// The name under which the main module gets the shim's instance.
const SHIM: &str = "shim";

/// The place in the shim's table of each import, by module and name.
type Slots<'a> = HashMap<(&'a str, &'a str), i32>;

/// `main` is the main module of `component`.
pub fn absorb(component: &[u8], mut main: Module) -> Result<Vec<u8>> {
    let sections = sections(component)?;
    call_through_table(&mut main, &slots(&sections)?)?;
    let (mut main, mut rebuilt) = (Some(main.emit_wasm()), Component::new());
    for section in sections {
        let (id, range) = section.as_section().context("not a section")?;
        if let Payload::InstanceSection(instances) = section {
            rebuilt.section(&with_shim_for_main(instances)?);
            continue;
        }
        let main = main.take_if(|_| id == ComponentSectionId::CoreModule as u8);
        let data = main.as_deref().unwrap_or(&component[range]);
        rebuilt.section(&RawSection { id, data });
    }
    let rebuilt = rebuilt.finish();
    wasmparser::validate(&rebuilt)?;
    Ok(rebuilt)
}

/// The top-level ones only.
fn sections(mut rest: &[u8]) -> Result<Vec<Payload<'_>>> {
    let (mut parser, mut sections) = (Parser::new(0), Vec::new());
    while let Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? {
        rest = &rest[consumed..];
        match &payload {
            Payload::Version { .. } => continue,
            Payload::End(_) => break,
            Payload::ModuleSection {
                unchecked_range, ..
            }
            | Payload::ComponentSection {
                unchecked_range, ..
            } => rest = &rest[unchecked_range.len()..],
            _ => {}
        }
        sections.push(payload);
    }
    Ok(sections)
}

fn slots<'a>(sections: &[Payload<'a>]) -> Result<Slots<'a>> {
    // The index spaces of core functions, as their slots, and of core instances, as their exports.
    let (mut functions, mut instances) = (Vec::new(), Vec::new());
    for section in sections {
        match section {
            Payload::ComponentAliasSection(aliases) => {
                for alias in aliases.clone() {
                    if let ComponentAlias::CoreInstanceExport {
                        kind: ExternalKind::Func,
                        instance_index,
                        name,
                    } = alias?
                    {
                        functions.push(
                            name.parse()
                                .ok()
                                .filter(|_| instance_index == SHIM_INSTANCE),
                        );
                    }
                }
            }
            // Nothing is lifted before the main module is instantiated.
            Payload::ComponentCanonicalSection(lowered) => {
                functions.extend((0..lowered.count()).map(|_| None))
            }
            Payload::InstanceSection(section) => {
                for instance in section.clone() {
                    match instance? {
                        Instance::Instantiate {
                            module_index: MAIN_MODULE,
                            args,
                        } => {
                            let imports = args.iter().flat_map(|arg| {
                                let exports: &Vec<wasmparser::Export> =
                                    &instances[arg.index as usize];
                                exports
                                    .iter()
                                    .map(|export| ((arg.name, export.name), export.index as usize))
                            });
                            return Ok(imports
                                .filter_map(|(import, index)| Some((import, functions[index]?)))
                                .collect());
                        }
                        Instance::Instantiate { .. } => instances.push(Vec::new()),
                        Instance::FromExports(exports) => instances.push(exports.into_vec()),
                    }
                }
            }
            _ => {}
        }
    }
    anyhow::bail!("the main module is never instantiated")
}

fn call_through_table(main: &mut Module, slots: &Slots) -> Result<()> {
    let shimmed: Vec<_> = main
        .imports
        .iter()
        .filter_map(|import| match import.kind {
            ImportKind::Function(function) => {
                Some((function, *slots.get(&(&*import.module, &*import.name))?))
            }
            _ => None,
        })
        .collect();
    let size = shimmed.len() as u64;
    let (table, _) = main.add_import_table(SHIM, SHIM_TABLE, false, size, None, RefType::FUNCREF);
    for (function, slot) in shimmed {
        let signature = main.funcs.get(function).ty();
        main.replace_imported_func(function, |(body, parameters)| {
            for &parameter in parameters.iter() {
                body.local_get(parameter);
            }
            body.i32_const(slot).call_indirect(signature, table);
        })?;
    }
    Ok(())
}

fn with_shim_for_main(instances: wasmparser::InstanceSectionReader) -> Result<InstanceSection> {
    let mut section = InstanceSection::new();
    for instance in instances {
        match instance? {
            Instance::Instantiate {
                module_index: MAIN_MODULE,
                args,
            } => {
                let args = args.iter().map(|arg| (arg.name, arg.index));
                let args = args
                    .chain([(SHIM, SHIM_INSTANCE)])
                    .map(|(name, index)| (name, ModuleArg::Instance(index)));
                section.instantiate(MAIN_MODULE, args.collect::<Vec<_>>());
            }
            other => RoundtripReencoder.parse_instance(&mut section, other)?,
        }
    }
    Ok(section)
}
