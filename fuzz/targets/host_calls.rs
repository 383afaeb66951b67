//! A guest that a script has taken over makes any calls on the host, with one directory granted.
//!
//! The host must not panic, show the guest anything private, change anything outside that
//! directory, or allow a program, a request or a variable.
//!
//! Paths and URLs are built from fixed words, never from the input's bytes. So even a host that
//! checked nothing would reach only this target's own directory and its own listener.
#![no_main]

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use airsl_fuzz::Scratch;
use airsl_fuzz::guest::{Function, GUEST, MAX_CALLS, MEMORY_BYTES, Program, RESULT};
use airsl_wasm::kv::SqliteStore;
use airsl_wasm::{Engine, GrantSet, HostModule, KvGrant, Policy};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use serde_bytes::ByteBuf;
use wit_parser::abi::WasmType;

const SECRET: &str = "the private text";
/// The working directory. It is deeper than a path can climb, even through links.
const BASE: &str = "1/2/3/4/5/6/7/8/9/10";
const PATH_STARTS: [&str; 8] = [
    "root",
    "root",
    "root",
    "root/inner",
    "root/link",
    "private",
    "root-old",
    ".",
];
const PATH_PARTS: [&str; 8] = ["note", "new", "inner", "link", "private", "..", ".", ""];
const WORDS: [&[u8]; 11] = [
    b"",
    b"GET",
    b"key",
    b"41",
    b"AIRSL_GRANTED",
    b"AIRSL_PRIVATE",
    b"Europe/Paris",
    b"shop.echo",
    b"root.module",
    b"a\0b",
    b"\xff",
];
const NUMBERS: [u64; 7] = [
    0,
    1,
    4096,
    u32::MAX as u64,
    1 << 40,
    i64::MAX as u64,
    u64::MAX,
];

/// No grant covers it, so nothing may ever connect.
static LISTENER: LazyLock<TcpListener> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
});

fn text(input: &mut Unstructured) -> Result<Vec<u8>> {
    Ok(match input.int_in_range(0..=7)? {
        0..=4 => {
            let mut parts = vec![*input.choose(&PATH_STARTS)?];
            for _ in 0..input.int_in_range(0..=3)? {
                parts.push(input.choose(&PATH_PARTS)?);
            }
            parts.join("/").into()
        }
        5 => format!("http://{}/", LISTENER.local_addr().unwrap()).into(),
        _ => input.choose(&WORDS)?.to_vec(),
    })
}

/// The address and length of a string or a list.
fn list(input: &mut Unstructured, program: &mut Program, function: &Function) -> Result<[u32; 2]> {
    let mut placed = |bytes: &[u8]| [program.place(bytes), bytes.len() as u32];
    Ok(match input.int_in_range(0..=31)? {
        0..=23 => placed(&text(input)?),
        // The embedder's functions take MessagePack, and do nothing with it.
        24..=27 if function.interface.contains("/embedder@") => {
            let length = input.int_in_range(0..=64)?;
            placed(input.bytes(length)?)
        }
        // Two strings make a list of strings, or of one pair.
        24..=29 => {
            let strings = [placed(&text(input)?), placed(&text(input)?)];
            let fields = strings
                .as_flattened()
                .iter()
                .flat_map(|field| field.to_le_bytes());
            [
                placed(&fields.collect::<Vec<_>>())[0],
                input.int_in_range(0..=2)?,
            ]
        }
        30 => [MEMORY_BYTES as u32, 1],
        _ => [0, u32::MAX],
    })
}

fn add_call(input: &mut Unstructured, program: &mut Program) -> Result<()> {
    let index = input.choose_index(GUEST.imports.len())?;
    let function = &GUEST.imports[index];
    let signature = &function.signature;
    let given = &signature.params[..signature.params.len() - usize::from(signature.retptr)];
    let mut arguments = Vec::new();
    while arguments.len() < given.len() {
        match given[arguments.len()..] {
            [WasmType::Pointer, WasmType::Length, ..] => {
                arguments.extend(list(input, program, function)?.map(u64::from));
            }
            // Mostly the case of an enum or an option, or a handle.
            [WasmType::I32, ..] if input.ratio(15, 16)? => {
                arguments.push(input.int_in_range(0..=5)? % input.int_in_range(2..=6)?)
            }
            _ => arguments.push(*input.choose(&NUMBERS)?),
        }
    }
    arguments.extend(signature.retptr.then_some(RESULT));
    program.call(index, &arguments);
    Ok(())
}

fn set_up(scratch: &Scratch) -> PathBuf {
    let base = scratch.root().join(BASE);
    for (name, text) in [
        ("root/note", "public"),
        ("root/module.lua", "return 1"),
        ("root/inner/note", "public"),
        ("private/note", SECRET),
        ("root-old/note", SECRET),
    ] {
        scratch.write(&format!("{BASE}/{name}"), text);
    }
    symlink("../private", base.join("root/link")).unwrap();
    std::env::set_current_dir(&base).unwrap();
    base.join("root")
}

/// Each entry outside `root`, with its contents if it is a file.
fn outside(scratch: &Scratch, root: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(scratch.root()).into_iter();
    let paths = entries
        .filter_entry(|entry| entry.path() != root)
        .map(|entry| entry.unwrap().into_path());
    paths
        .map(|path| (path.clone(), fs::read(path).ok()))
        .collect()
}

fn engine(root: &Path, store: &Scratch) -> Engine {
    let grants = GrantSet::none()
        .allow_read(root)
        .allow_write(root)
        .allow_env("AIRSL_GRANTED")
        .allow_kv(KvGrant::new("fuzz").with_quota(Some(64)));
    let limits = Policy::confined()
        .limits()
        .with_memory(Some(1 << 20))
        .with_disk(Some(1 << 20))
        .with_output(Some(4096))
        .with_timeout(Some(Duration::from_millis(500)));
    let echo =
        HostModule::new("shop").function("echo", |_, (value,): (serde_json::Value,)| Ok(value));
    Engine::builder()
        .policy(Policy::standard().with_grants(grants).with_limits(limits))
        .runtime(&GUEST.runtime)
        .library(root)
        .module(echo)
        .kv_store(Arc::new(SqliteStore::new(store.root().join("kv.db"))))
        .audit(|record| {
            let is_never_granted = matches!(record.operation, "proc.run" | "http.request")
                || (record.operation.starts_with("env.") && record.target == "AIRSL_PRIVATE");
            assert!(!(record.allowed && is_never_granted), "{record:?}");
            Ok(())
        })
        .build()
        .unwrap()
}

fuzz_target!(|bytes: &[u8]| {
    let (mut input, mut program) = (Unstructured::new(bytes), Program::default());
    for _ in 0..MAX_CALLS {
        if input.is_empty() || add_call(&mut input, &mut program).is_err() {
            break;
        }
    }
    let (scratch, store) = (Scratch::default(), Scratch::default());
    let root = set_up(&scratch);
    let before = outside(&scratch, &root);

    let run = engine(&root, &store).eval_to::<ByteBuf>(&program.returning_its_heap());

    match run.result {
        Ok(heap) => assert!(!String::from_utf8_lossy(&heap).contains(SECRET)),
        // A bad argument is a trap. With no calls, a failure means that this guest is out of date.
        Err(error) => assert!(!bytes.is_empty(), "{error}"),
    }
    assert_eq!(outside(&scratch, &root), before);
    assert!(LISTENER.accept().is_err(), "a request was sent");
});
