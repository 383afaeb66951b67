//! Prepares the component for a quick start: its fingerprint, and its native code if that is wanted.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};

#[cfg(feature = "precompiled")]
#[path = "host/sandbox/codegen.rs"]
mod codegen;

const COMPONENT: &str = "host/component/guest.wasm";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={COMPONENT}");
    let component = std::fs::read(COMPONENT)?;
    let mut hasher = DefaultHasher::new();
    hasher.write(&component);
    println!(
        "cargo::rustc-env=COMPONENT_FINGERPRINT={:016x}",
        hasher.finish()
    );
    #[cfg(feature = "precompiled")]
    precompile(&component)?;
    Ok(())
}

/// Compiles for the target in general, and not for the machine that builds.
#[cfg(feature = "precompiled")]
fn precompile(component: &[u8]) -> Result<(), Box<dyn Error>> {
    /// What x86-64 processors have had since about 2015. An older one compiles for itself.
    const X86_64_V3: [&str; 10] = [
        "sse3", "ssse3", "sse41", "sse42", "popcnt", "avx", "avx2", "bmi1", "bmi2", "lzcnt",
    ];
    let target = std::env::var("TARGET")?;
    let mut config = codegen::config();
    config.target(&target)?;
    for extension in X86_64_V3.iter().filter(|_| target.starts_with("x86_64")) {
        // SAFETY: wasmtime refuses to load the code on a processor that lacks the extension.
        #[allow(unsafe_code)]
        unsafe {
            config.cranelift_flag_enable(&format!("has_{extension}"))
        };
    }
    let code = wasmtime::Engine::new(&config)?.precompile_component(component)?;
    let directory = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    Ok(std::fs::write(directory.join("guest.cwasm"), code)?)
}
