//! Whatever an `extension.toml` asks for, it is refused or gets no more than the ceiling.
#![no_main]

use airsl_fuzz::Scratch;
use airsl_wasm::{Ceiling, ExtensionHost, GrantSet, Policy};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let scratch = Scratch::default();
    scratch.write("extension.toml", bytes);
    scratch.write("main.lua", "");
    let grants = GrantSet::none()
        .allow_read(scratch.root().join("data"))
        .allow_env("SHIPPING_CURRENCY");
    let ceiling = Policy::confined().with_grants(grants);
    let host = ExtensionHost::new(Ceiling::new(ceiling.clone()).unwrap())
        .var("ROOT", scratch.root().to_str().unwrap());
    match host.inspect(scratch.root()) {
        Ok((_, negotiation)) => {
            let excesses = negotiation.policy().excesses(&ceiling);
            assert!(excesses.is_empty(), "{excesses:?}");
        }
        Err(error) => assert!(
            !error.to_string().contains('\x1b'),
            "a terminal would obey {error:?}"
        ),
    }
});
