//! A script chooses the names in an audit file. The policy learnt from it must always load.
#![no_main]

use airsl_fuzz::Scratch;
use airsl_wasm::{Policy, PolicyLearner};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let (scratch, mut learner) = (Scratch::default(), PolicyLearner::new());
    if learner
        .read_audit(scratch.write("audit.jsonl", bytes))
        .is_ok()
    {
        let learnt = learner.to_toml();
        match Policy::load(scratch.write("policy.toml", &learnt)) {
            Ok(policy) => assert!(!policy.grants().is_unrestricted(), "{learnt}"),
            Err(error) => panic!("{error}\n{learnt}"),
        }
    }
});
