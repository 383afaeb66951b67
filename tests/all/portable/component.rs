use super::{interfaces, is_wasi_without_network};
use crate::support::Scratch;

#[test]
fn the_component_imports_only_wasi_and_the_embedders_functions() {
    let scratch = Scratch::new();
    scratch.run(&["component", "-o", "lua.wasm"]).ok();
    let [mut imports, exports] = interfaces(&std::fs::read(scratch.path("lua.wasm")).unwrap());
    imports.retain(|name| !is_wasi_without_network(name));
    assert_eq!(imports, ["airsl:wasm/embedder"]);
    let expected = ["sandbox", "extended", "bulk"].map(|name| format!("airsl:wasm/{name}"));
    assert_eq!(exports, expected);
}

#[test]
fn the_wit_directory_is_a_whole_package_with_the_portable_world() {
    let scratch = Scratch::new();
    scratch.run(&["component", "--wit", "new/wit"]).ok();
    let mut resolve = wit_parser::Resolve::new();
    let (package, _) = resolve.push_dir(scratch.path("new/wit")).unwrap();
    let worlds: Vec<_> = resolve.packages[package].worlds.keys().collect();
    assert_eq!(worlds, ["portable"]);
}

#[test]
fn a_missing_or_unwritable_destination_is_reported() {
    let scratch = Scratch::new();
    scratch.run(&["component"]).fails(2, &["--output", "--wit"]);
    scratch
        .run(&["component", "-o", "no/lua.wasm"])
        .fails(1, &["cannot write `no/lua.wasm`"]);
}
