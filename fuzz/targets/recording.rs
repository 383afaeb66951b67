//! A recording with a right checksum and any contents is refused, or saves and loads again.
#![no_main]

use airsl_fuzz::Scratch;
use airsl_wasm::replay::Recording;
use libfuzzer_sys::fuzz_target;
use sha2::{Digest, Sha256};

/// The checksum follows the first line. Without this, hardly any input would get past it.
fn with_right_checksum(bytes: &[u8]) -> Option<Vec<u8>> {
    let (line, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')? + 1);
    let body = rest.get(Sha256::output_size()..)?;
    Some([line, &Sha256::digest(body), body].concat())
}

fuzz_target!(|bytes: &[u8]| {
    let scratch = Scratch::default();
    let contents = with_right_checksum(bytes).unwrap_or_else(|| bytes.into());
    let path = scratch.write("run.rec", contents);
    if let Ok(recording) = Recording::load(&path) {
        recording.save(&path).unwrap();
        Recording::load(&path).unwrap();
    }
});
