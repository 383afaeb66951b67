use std::os::unix::fs::symlink;

use wasmtime::Store;
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime_wasi::p2::bindings::sync::Command;
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtx, WasiCtxView, WasiView};

use super::{interfaces, is_wasi_without_network};
use crate::support::{Ran, Scratch, repository};

fn pack(scratch: &Scratch, args: &[&str]) -> Vec<u8> {
    let ran = scratch.run(&[&["pack", "-o", "out.wasm"], args].concat());
    assert_eq!((ran.code, ran.stderr.as_str()), (0, ""));
    std::fs::read(scratch.path("out.wasm")).unwrap()
}

fn holds(component: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(component).contains(text)
}

struct Wasi(WasiCtx, ResourceTable);

impl WasiView for Wasi {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.0,
            table: &mut self.1,
        }
    }
}

/// Runs a command under stock WASI, with `scratch` read-only at `/data`.
fn run(component: &Component, scratch: &Scratch, args: &[&str], stdin: &str) -> Ran {
    let [stdout, stderr] = [(); 2].map(|()| MemoryOutputPipe::new(1 << 16));
    let context = WasiCtx::builder()
        .arg("out.wasm")
        .args(args)
        .env("WHO", "me")
        .stdin(MemoryInputPipe::new(stdin.to_owned()))
        .stdout(stdout.clone())
        .stderr(stderr.clone())
        .preopened_dir(&scratch.root, "/data", FsPerms::ReadOnly)
        .unwrap()
        .build();
    let mut store = Store::new(component.engine(), Wasi(context, ResourceTable::new()));
    let mut linker = Linker::new(component.engine());
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
    let command = Command::instantiate(&mut store, component, &linker).unwrap();
    let code = match command.wasi_cli_run().call_run(&mut store) {
        Ok(result) => result.is_err().into(),
        Err(stop) => stop.downcast::<I32Exit>().unwrap().0,
    };
    let [stdout, stderr] =
        [stdout, stderr].map(|pipe| String::from_utf8(pipe.contents().into()).unwrap());
    Ran {
        code,
        stdout,
        stderr,
    }
}

#[derive(serde::Deserialize)]
struct Expected {
    args: Vec<String>,
    #[serde(default)]
    stdin: String,
    code: i32,
    #[serde(default)]
    stdout: String,
    stderr: String,
}

#[test]
fn a_packed_script_runs_as_a_command_under_stock_wasi() {
    let scratch = Scratch::new();
    let main = repository("tests/hosts/packed/main.lua");
    let packed = pack(
        &scratch,
        &[
            "--instruction-limit",
            "10000000",
            "--memory-limit",
            "8MiB",
            main.to_str().unwrap(),
        ],
    );
    let [imports, exports] = interfaces(&packed);
    assert!(
        imports.iter().all(|name| is_wasi_without_network(name)),
        "{imports:?}"
    );
    assert_eq!(exports, ["wasi:cli/run"]);

    let mut config = wasmtime::Config::new();
    config.cranelift_opt_level(wasmtime::OptLevel::None);
    let component = Component::new(&wasmtime::Engine::new(&config).unwrap(), packed).unwrap();
    let runs = std::fs::read(repository("tests/hosts/packed.json")).unwrap();
    for expected in serde_json::from_slice::<Vec<Expected>>(&runs).unwrap() {
        let args: Vec<_> = expected.args.iter().map(String::as_str).collect();
        let ran = run(&component, &scratch, &args, &expected.stdin);
        assert_eq!(
            ran.fails(expected.code, &[&expected.stderr]).stdout,
            expected.stdout
        );
    }

    scratch.write("note", "kept");
    let with = |args| run(&component, &scratch, args, "");
    assert_eq!(with(&["read", "/data/note"]).ok(), "kept\tme\n");
    with(&["read", "/other"]).fails(1, &["outside the granted read roots", "are /data"]);
    with(&["write", "/data/note"]).fails(1, &["outside the granted write roots"]);
    assert_eq!(scratch.read("note"), "kept");
}

#[test]
fn the_same_files_give_the_same_bytes_wherever_they_lie() {
    let (here, there) = (Scratch::new(), Scratch::new());
    for name in ["main.lua", "a.lua", "b/c.lua"] {
        here.write(name, "return 1");
    }
    for name in ["b/c.lua", "a.lua", "main.lua"] {
        there.write(&format!("deep/{name}"), "return 1");
    }
    let packed = pack(&here, &["main.lua"]);
    assert!(packed == pack(&there, &["deep/main.lua"]));
    here.write("b/c.lua", "return 2");
    assert!(packed != pack(&here, &["main.lua"]));
}

#[test]
fn only_what_require_could_name_is_packed() {
    let scratch = Scratch::new();
    for (path, mark) in [
        ("app/main.lua", "<main>"),
        ("app/a/b.lua", "<module>"),
        ("lib/c.lua", "<library>"),
        ("app/notes.txt", "<text>"),
        ("app/.hidden/d.lua", "<hidden>"),
        ("outside.lua", "<outside>"),
    ] {
        scratch.write(path, format!("return '{mark}'"));
    }
    for (target, link) in [
        ("../outside.lua", "app/e.lua"),
        (".", "app/circle"),
        ("gone", "app/f.lua"),
    ] {
        symlink(target, scratch.path(link)).unwrap();
    }
    let marks = |args: &[&str]| {
        let packed = pack(&scratch, args);
        let all = [
            "<main>",
            "<module>",
            "<library>",
            "<text>",
            "<hidden>",
            "<outside>",
        ];
        all.into_iter()
            .filter(|mark| holds(&packed, mark))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        marks(&["--lib", "lib", "app/main.lua"]),
        ["<main>", "<module>", "<library>"]
    );
    assert_eq!(marks(&["--policy", "pure", "app/main.lua"]), ["<main>"]);
}

#[test]
fn a_file_that_cannot_be_packed_is_named_and_nothing_is_written() {
    let scratch = Scratch::new();
    let attempt = || scratch.run(&["pack", "main.lua", "-o", "out.wasm"]);
    attempt().fails(1, &["cannot read script `main.lua`"]);
    scratch.write("main.lua", "\u{feff}local a\r\nlocal = 1");
    attempt().fails(1, &["main.lua:2:"]);
    scratch.write("main.lua", "return 1");
    scratch.write("util/bad.lua", "\n\nend");
    attempt().fails(1, &["util/bad.lua:3:"]);
    scratch.write("util/bad.lua", " ".repeat(16 << 20));
    attempt().fails(1, &["util/bad.lua", "exceed 16 MiB"]);
    assert!(!scratch.path("out.wasm").exists());
}

#[test]
fn a_script_is_never_overwritten_by_its_component() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "return 1");
    scratch
        .run(&["pack", "main.lua", "-o", "main.lua"])
        .fails(2, &["name of a Lua file"]);
    assert_eq!(scratch.read("main.lua"), "return 1");
}

#[test]
fn what_only_a_host_can_enforce_is_reported_as_left_out() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "return 1");
    scratch
        .run(&[
            "pack",
            "--timeout",
            "1s",
            "--allow-read",
            ".",
            "main.lua",
            "-o",
            "out.wasm",
        ])
        .fails(0, &["not packed: the grants, the timeout;"]);
}

#[test]
fn a_script_is_packed_with_the_features_of_its_policy() {
    let scratch = Scratch::new();
    scratch.write("lib/share/lua/5.4/shapes/init.lua", "return ...");
    scratch.write(
        "app/main.lua",
        "print(require 'shapes') print(require 'cjson'.encode { ... }, require 'lfs'.attributes('/data/lib', 'mode'))
        debug.sethook(function() while true do end end, 'l')
        print 'unreached'",
    );
    let flags = [
        "--policy=standard",
        "--instruction-limit=100000",
        "--lib=lib",
        "app/main.lua",
    ];
    let mut config = wasmtime::Config::new();
    config.cranelift_opt_level(wasmtime::OptLevel::None);
    let component = Component::new(
        &wasmtime::Engine::new(&config).unwrap(),
        pack(&scratch, &flags),
    )
    .unwrap();
    let ran = run(&component, &scratch, &["x"], "").fails(1, &["instruction limit of 100000"]);
    assert_eq!(ran.stdout, "shapes\tshapes/init.lua\n[\"x\"]\tdirectory\n");
}
