//! Builds a guest that makes a fixed list of host calls and answers with its whole memory.

use std::fmt::Write;

use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::abi::{AbiVariant, WasmType};
use wit_parser::{Function, Resolve, WorldItem, WorldKey};

use crate::{Engine, Policy, Run, Runtime, Script};

// The guest's memory, in order. The first bytes stay zero, and serve as any empty answer.
const OUTCOME: usize = 64;
const ANSWER: usize = 128;
const RESULTS: usize = 256;
const RESULT_BYTES: usize = 64;
const TEXTS: usize = 64 << 10;
const HEAP: usize = 256 << 10;
/// The part of the heap that the host's own requests do not reach.
const ZEROS: usize = HEAP + (16 << 10);
pub const MEMORY_BYTES: usize = 1 << 20;

/// One argument, as the canonical ABI flattens it.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Number(i64),
    /// A pointer and a length.
    Text(&'a [u8]),
    /// A list of one string.
    Words(&'a str),
    /// A list of this many strings, each of which is most of the heap.
    Aliases(usize),
}

pub struct Guest {
    wit: Resolve,
    world: wit_parser::WorldId,
    imports: String,
    body: String,
    texts: Vec<u8>,
    calls: usize,
    post_mortem: Option<String>,
}

/// How one call was answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Done,
    Denied,
    Io,
    TooLarge,
    Invalid,
}

/// The guest's memory after its calls, from the results onwards.
pub struct Memory {
    bytes: Vec<u8>,
    calls: usize,
}

fn types(keyword: &str, types: &[WasmType]) -> String {
    let name = |kind: &WasmType| match kind {
        WasmType::I64 | WasmType::PointerOrI64 => " i64",
        WasmType::F64 => " f64",
        _ => " i32",
    };
    format!("({keyword}{})", types.iter().map(name).collect::<String>())
}

fn escaped(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\{byte:02x}")).collect()
}

impl Guest {
    pub fn new() -> Self {
        let mut wit = Resolve::new();
        let [_, package] = ["/wit", "/wit/host"].map(|folder| {
            let folder = format!("{}{folder}", env!("CARGO_MANIFEST_DIR"));
            wit.push_dir(folder).unwrap().0
        });
        Self {
            world: wit.select_world(&[package], Some("guest")).unwrap(),
            wit,
            imports: String::new(),
            body: String::new(),
            texts: Vec::new(),
            calls: 0,
            post_mortem: None,
        }
    }

    fn functions<'a>(
        &'a self,
        items: impl IntoIterator<Item = (&'a WorldKey, &'a WorldItem)>,
    ) -> Vec<(String, &'a Function)> {
        let mut functions = Vec::new();
        for (key, item) in items {
            if let WorldItem::Interface { id, .. } = item {
                let named = |function| (self.wit.name_world_key(key), function);
                functions.extend(self.wit.interfaces[*id].functions.values().map(named));
            }
        }
        functions
    }

    fn place(&mut self, bytes: &[u8]) -> [i64; 2] {
        self.texts.resize(self.texts.len().next_multiple_of(4), 0);
        let address = TEXTS + self.texts.len();
        self.texts.extend(bytes);
        [address as i64, bytes.len() as i64]
    }

    /// Adds a call to `interface/function`. Arguments that are left out are zero.
    pub fn call(&mut self, name: &str, arguments: &[Argument]) -> &mut Self {
        let mut values = Vec::new();
        for argument in arguments {
            match *argument {
                Argument::Number(number) => values.push(number),
                Argument::Text(bytes) => values.extend(self.place(bytes)),
                Argument::Aliases(count) => {
                    let element =
                        [ZEROS, MEMORY_BYTES - ZEROS].map(|field| (field as u32).to_le_bytes());
                    let list = element.as_flattened().repeat(count);
                    values.extend([self.place(&list)[0], count as i64]);
                }
                Argument::Words(word) => {
                    let element = self
                        .place(word.as_bytes())
                        .map(|field| (field as u32).to_le_bytes());
                    values.extend([self.place(element.as_flattened())[0], 1]);
                }
            }
        }
        let (wanted, function) = name.split_once('/').unwrap();
        let (interface, found) = self
            .functions(&self.wit.worlds[self.world].imports)
            .into_iter()
            .find(|(interface, found)| {
                interface.split(['/', '@']).nth(1) == Some(wanted) && found.name == function
            })
            .unwrap();
        let signature = self.wit.wasm_signature(AbiVariant::GuestImport, found);
        values.resize(signature.params.len() - usize::from(signature.retptr), 0);
        values.extend(
            signature
                .retptr
                .then_some((RESULTS + self.calls * RESULT_BYTES) as i64),
        );
        if !self.imports.contains(&format!("${name} ")) {
            let params = types("param", &signature.params);
            writeln!(
                self.imports,
                r#"(import "{interface}" "{function}" (func ${name} {params}))"#
            )
            .unwrap();
        }
        for (kind, value) in signature.params.iter().zip(values) {
            let width = if *kind == WasmType::I64 { "i64" } else { "i32" };
            writeln!(self.body, "{width}.const {value}").unwrap();
        }
        writeln!(self.body, "call ${name}").unwrap();
        self.calls += 1;
        self
    }

    /// Adds instructions.
    pub fn then(&mut self, instructions: &str) -> &mut Self {
        writeln!(self.body, "{instructions}").unwrap();
        self
    }

    /// Makes all that was added so far the body of the export that the host calls after a trap.
    pub fn after_trapping(&mut self) -> &mut Self {
        self.post_mortem = Some(std::mem::replace(&mut self.body, "unreachable".into()));
        self
    }

    fn module(&self) -> String {
        let mut exports = String::new();
        for (interface, function) in self.functions(&self.wit.worlds[self.world].exports) {
            let signature = self.wit.wasm_signature(AbiVariant::GuestExport, function);
            let body = match function.name.as_str() {
                "run" => format!("{} i32.const {OUTCOME}", self.body),
                _ => "i32.const 0 ".repeat(signature.results.len()),
            };
            let (params, results) = (
                types("param", &signature.params),
                types("result", &signature.results),
            );
            writeln!(
                exports,
                r#"(func (export "{interface}#{}") {params} {results} {body})"#,
                function.name
            )
            .unwrap();
        }
        if let Some(body) = &self.post_mortem {
            write!(
                exports,
                r#"(func (export "airsl_post_mortem") (param i32) (result i32) {body} i32.const 0)"#
            )
            .unwrap();
        }
        // `returned`, with a MessagePack `bin` whose contents are the rest of memory.
        let outcome = [0, ANSWER, MEMORY_BYTES - ANSWER].map(|word| (word as u32).to_le_bytes());
        let length = ((MEMORY_BYTES - ANSWER - 5) as u32).to_be_bytes();
        format!(
            r#"(module {imports}
                (memory (export "memory") {pages})
                (global $free (mut i32) (i32.const {HEAP}))
                (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
                    global.get $free
                    (global.set $free (i32.and (i32.const -8)
                        (i32.add (global.get $free) (i32.add (local.get 3) (i32.const 7))))))
                (data (i32.const {OUTCOME}) "{outcome}")
                (data (i32.const {ANSWER}) "\c6{length}")
                (data (i32.const {TEXTS}) "{texts}")
                {exports})"#,
            imports = self.imports,
            pages = MEMORY_BYTES >> 16,
            outcome = escaped(outcome.as_flattened()),
            length = escaped(&length),
            texts = escaped(&self.texts),
        )
    }

    pub fn run(&self, policy: Policy) -> Run<Memory> {
        let mut module = wat::parse_str(self.module()).unwrap();
        embed_component_metadata(&mut module, &self.wit, self.world, StringEncoding::UTF8).unwrap();
        let component = ComponentEncoder::default()
            .module(&module)
            .unwrap()
            .encode()
            .unwrap();
        let runtime = Runtime::for_component(&component).unwrap();
        let engine = Engine::builder()
            .policy(policy)
            .runtime(&runtime)
            .build()
            .unwrap();
        engine
            .eval_to(&Script::from_source(""))
            .and_then(|answer: serde_bytes::ByteBuf| {
                Ok(Memory {
                    bytes: answer[RESULTS - ANSWER - 5..].to_vec(),
                    calls: self.calls,
                })
            })
    }
}

impl Memory {
    pub fn replies(&self) -> Vec<Reply> {
        let reply = |result: &[u8]| {
            // A failure lies at 4, or at 8 where success holds a 64-bit number and 4 is padding.
            // At 4, a failure that is `denied` has an address at 8, which is no small number.
            let at_eight = u32::from_le_bytes(result[8..12].try_into().unwrap());
            match (result[0], result[4], at_eight) {
                (0, ..) => Reply::Done,
                (_, 1, _) | (_, 0, 1) => Reply::Io,
                (_, 2, _) | (_, 0, 2) => Reply::TooLarge,
                (_, 3, _) | (_, 0, 3) => Reply::Invalid,
                _ => Reply::Denied,
            }
        };
        self.bytes
            .chunks(RESULT_BYTES)
            .take(self.calls)
            .map(reply)
            .collect()
    }

    pub fn holds(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.bytes).contains(text)
    }
}
