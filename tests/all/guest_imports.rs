//! The guest's imports are all that a script could ever reach, so each is listed for review.

use std::collections::BTreeSet;

use wit_component::DecodedWasm;
use wit_parser::WorldItem;

use crate::support::repository;

/// Each imported function, as `package/interface function`, without the package's version.
fn imported_functions(component: &[u8]) -> BTreeSet<String> {
    let DecodedWasm::Component(resolve, world) = wit_component::decode(component).unwrap() else {
        panic!("this is not a component");
    };
    let mut functions = BTreeSet::new();
    for (key, item) in &resolve.worlds[world].imports {
        let name = resolve.name_world_key(key);
        let WorldItem::Interface { id, .. } = item else {
            panic!("`{name}` is imported outside any interface");
        };
        let interface = name.split('@').next().unwrap();
        let names = resolve.interfaces[*id].functions.keys();
        functions.extend(names.map(|function| format!("{interface} {function}")));
    }
    functions
}

#[test]
fn the_guest_imports_exactly_the_listed_functions() {
    let component = std::fs::read(repository("host/component/guest.wasm")).unwrap();
    let imported = imported_functions(&component);
    let listed: BTreeSet<_> = include_str!("guest_imports.txt")
        .lines()
        .map(String::from)
        .collect();
    let added: Vec<_> = imported.difference(&listed).collect();
    let removed: Vec<_> = listed.difference(&imported).collect();
    assert!(
        added.is_empty() && removed.is_empty(),
        "if this is meant, edit tests/all/guest_imports.txt: add {added:#?} and remove {removed:#?}"
    );
}
