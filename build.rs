//! Fingerprints the component, so that finding its cached native code costs nothing at start-up.

use std::hash::{DefaultHasher, Hasher};

fn main() -> std::io::Result<()> {
    const COMPONENT: &str = "host/component/guest.wasm";
    println!("cargo::rerun-if-changed={COMPONENT}");
    let mut hasher = DefaultHasher::new();
    hasher.write(&std::fs::read(COMPONENT)?);
    println!(
        "cargo::rustc-env=COMPONENT_FINGERPRINT={:016x}",
        hasher.finish()
    );
    Ok(())
}
