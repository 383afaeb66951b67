//! A guest with no Lua in it, which has the real guest's imports and does what its input says.
//!
//! It is compiled once. Each "script" that the host gives it is a [`Program`]: a piece of memory
//! with a list of calls to make, their arguments, and the answer to give afterwards.

use std::fmt::Write;
use std::sync::LazyLock;

use airsl_wasm::{Runtime, Script};
use wit_component::{ComponentEncoder, DecodedWasm, StringEncoding, embed_component_metadata};
use wit_parser::abi::{AbiVariant, WasmSignature, WasmType};
use wit_parser::{Resolve, WorldItem, WorldKey};

// The guest's memory, in order. The first bytes stay zero, and serve as any empty answer.
const PROGRAM: usize = 4096;
const CALL_COUNT: usize = PROGRAM;
const OUTCOME: usize = PROGRAM + 64;
const CALLS: usize = PROGRAM + 512;
const DATA: usize = CALLS + MAX_CALLS * CALL_BYTES;
/// An odd size, by which the guest's allocator knows the program and puts it in its place.
const PROGRAM_BYTES: usize = (64 << 10) + 1;
/// Where the host may write a call's result.
pub const RESULT: u64 = 96 << 10;
/// All else that the host gives the guest lands from here on, and is never overwritten.
const HEAP: usize = 128 << 10;
pub const MEMORY_BYTES: usize = 256 << 10;

pub const MAX_CALLS: usize = 24;
/// The index of a function, and up to 17 arguments, in 8 bytes each.
const CALL_BYTES: usize = 18 * 8;

/// A function of the host's, as the canonical ABI flattens it.
pub struct Function {
    pub interface: String,
    pub name: String,
    pub signature: WasmSignature,
}

pub struct Guest {
    pub runtime: Runtime,
    pub imports: Vec<Function>,
}

pub static GUEST: LazyLock<Guest> = LazyLock::new(|| {
    let real = wit_component::decode(include_bytes!("../../host/component/guest.wasm"));
    let DecodedWasm::Component(wit, world) = real.unwrap() else {
        panic!("guest.wasm is not a component");
    };
    let imports = functions(&wit, &wit.worlds[world].imports, AbiVariant::GuestImport);
    let exports = functions(&wit, &wit.worlds[world].exports, AbiVariant::GuestExport);
    let mut module = wat::parse_str(module(&imports, &exports)).unwrap();
    embed_component_metadata(&mut module, &wit, world, StringEncoding::UTF8).unwrap();
    let mut encoder = ComponentEncoder::default().module(&module).unwrap();
    let runtime = Runtime::for_component(&encoder.encode().unwrap()).unwrap();
    Guest { runtime, imports }
});

fn functions<'a>(
    wit: &Resolve,
    items: impl IntoIterator<Item = (&'a WorldKey, &'a WorldItem)>,
    direction: AbiVariant,
) -> Vec<Function> {
    let mut found = Vec::new();
    for (key, item) in items {
        let WorldItem::Interface { id, .. } = item else {
            continue;
        };
        let declared = wit.interfaces[*id].functions.values();
        found.extend(declared.map(|function| Function {
            interface: wit.name_world_key(key),
            name: function.name.clone(),
            signature: wit.wasm_signature(direction, function),
        }));
    }
    found
}

fn core_type(kind: &WasmType) -> &'static str {
    match kind {
        WasmType::I32 | WasmType::Pointer | WasmType::Length => "i32",
        WasmType::I64 | WasmType::PointerOrI64 => "i64",
        WasmType::F32 => "f32",
        WasmType::F64 => "f64",
    }
}

fn function_type(signature: &WasmSignature) -> String {
    let [params, results] = [&signature.params, &signature.results]
        .map(|kinds| kinds.iter().map(core_type).collect::<Vec<_>>().join(" "));
    format!("(param {params}) (result {results})")
}

fn module(imports: &[Function], exports: &[Function]) -> String {
    let (mut declared, mut defined, mut table) = (String::new(), String::new(), String::new());
    for (index, function) in imports.iter().enumerate() {
        let Function {
            interface,
            name,
            signature,
        } = function;
        let kind = function_type(signature);
        writeln!(declared, r#"(import "{interface}" "{name}" (func {kind}))"#).unwrap();
        write!(defined, "(func $make{index} (param $call i32)").unwrap();
        for (position, kind) in signature.params.iter().map(core_type).enumerate() {
            let offset = 8 + position * 8;
            write!(defined, " ({kind}.load offset={offset} (local.get $call))").unwrap();
        }
        writeln!(defined, " (call {index}) return)").unwrap();
        write!(table, " $make{index}").unwrap();
    }
    for Function {
        interface,
        name,
        signature,
    } in exports
    {
        let body = match name.as_str() {
            "run" => "(call $run)".into(),
            _ => "(i32.const 0)".repeat(signature.results.len()),
        };
        let kind = function_type(signature);
        writeln!(
            defined,
            r#"(func (export "{interface}#{name}") {kind} {body})"#
        )
        .unwrap();
    }
    format!(
        r#"(module {declared} {defined}
            (memory (export "memory") {pages})
            (table funcref (elem {table}))
            (global $free (mut i32) (i32.const {HEAP}))
            (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
                (if (i32.eq (local.get $size) (i32.const {PROGRAM_BYTES}))
                    (then (return (i32.const {PROGRAM}))))
                (global.get $free)
                (global.set $free (i32.and (i32.const -8)
                    (i32.add (global.get $free) (i32.add (local.get $size) (i32.const 7))))))
            (func $run (result i32) (local $made i32) (local $call i32)
                (loop $next
                    (if (i32.lt_u (local.get $made) (i32.load (i32.const {CALL_COUNT}))) (then
                        (local.set $call (i32.add (i32.const {CALLS})
                            (i32.mul (local.get $made) (i32.const {CALL_BYTES}))))
                        (call_indirect (param i32) (local.get $call) (i32.load (local.get $call)))
                        (local.set $made (i32.add (local.get $made) (i32.const 1)))
                        (br $next))))
                (i32.const {OUTCOME})))"#,
        pages = MEMORY_BYTES >> 16,
    )
}

/// What the guest is to do.
pub struct Program {
    /// The guest's memory, from its start.
    memory: Vec<u8>,
    calls: usize,
}

impl Default for Program {
    fn default() -> Self {
        Self {
            memory: vec![0; DATA],
            calls: 0,
        }
    }
}

impl Program {
    fn put(&mut self, address: usize, bytes: &[u8]) {
        self.memory[address..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Puts bytes in the guest's memory, and gives their address.
    pub fn place(&mut self, bytes: &[u8]) -> u32 {
        let address = self.memory.len().next_multiple_of(8);
        self.memory.resize(address, 0);
        self.memory.extend(bytes);
        address as u32
    }

    /// Adds a call to the function at this index of [`Guest::imports`].
    pub fn call(&mut self, function: usize, arguments: &[u64]) {
        assert!(self.calls < MAX_CALLS);
        let words = [function as u64]
            .into_iter()
            .chain(arguments.iter().copied());
        let record: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        self.put(CALLS + self.calls * CALL_BYTES, &record);
        self.calls += 1;
        self.put(CALL_COUNT, &(self.calls as u32).to_le_bytes());
    }

    /// Ends with this case of the WIT's `ending`, with `bytes` as each of its lists or strings.
    pub fn ending_in(mut self, case: u8, bytes: &[u8]) -> Script {
        let (address, length) = (self.place(bytes), bytes.len() as u32);
        self.with_outcome(&[case.into(), address, length, address, length])
    }

    /// Returns all that the host has given the guest, as one MessagePack `bin`.
    pub fn returning_its_heap(mut self) -> Script {
        const BIN_32: u8 = 0xc6;
        let header = self.place(&[0; 5]) as usize;
        self.put(header, &[BIN_32]);
        self.put(
            header + 1,
            &((MEMORY_BYTES - header - 5) as u32).to_be_bytes(),
        );
        self.with_outcome(&[0, header as u32, (MEMORY_BYTES - header) as u32])
    }

    fn with_outcome(mut self, words: &[u32]) -> Script {
        let outcome: Vec<u8> = words.iter().copied().flat_map(u32::to_le_bytes).collect();
        self.put(OUTCOME, &outcome);
        assert!(self.memory.len() <= PROGRAM + PROGRAM_BYTES);
        self.memory.resize(PROGRAM + PROGRAM_BYTES, 0);
        Script::from_source(&self.memory[PROGRAM..])
    }
}
