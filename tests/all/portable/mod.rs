//! The components for other hosts. `packages/check` runs them under Node and Python.

mod cases;
mod component;
mod pack;

use wit_component::DecodedWasm;

/// The interfaces that a component imports, and those that it exports, without their versions.
fn interfaces(component: &[u8]) -> [Vec<String>; 2] {
    let DecodedWasm::Component(resolve, world) = wit_component::decode(component).unwrap() else {
        panic!("this is not a component");
    };
    let world = &resolve.worlds[world];
    [&world.imports, &world.exports].map(|items| {
        let names = items.keys().map(|key| resolve.name_world_key(key));
        names
            .map(|name| name.split('@').next().unwrap().into())
            .collect()
    })
}

fn is_wasi_without_network(interface: &str) -> bool {
    let packages = ["cli", "clocks", "filesystem", "io", "random"];
    packages
        .iter()
        .any(|package| interface.starts_with(&format!("wasi:{package}/")))
}
