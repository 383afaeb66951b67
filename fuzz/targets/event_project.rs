//! An event project loads or is refused, with the input as its routes or as an agent's settings.
#![no_main]

use airsl_fuzz::Scratch;
use airsl_wasm::events::Project;
use libfuzzer_sys::fuzz_target;

const ROUTES: &str = "config/routes/topics.yaml";
const AGENT: &str = "config/agents/billing/agent.yaml";

fuzz_target!(|bytes: &[u8]| {
    for replaced in [ROUTES, AGENT] {
        let scratch = Scratch::default();
        scratch.write(ROUTES, "routes: []");
        for id in ["billing", "inventory"] {
            let settings = format!(
                "id: {id}\nenabled: true\nscript: main.lua\nsubscriptions: []\npermissions: {{}}"
            );
            scratch.write(&format!("config/agents/{id}/agent.yaml"), settings);
            scratch.write(&format!("config/agents/{id}/main.lua"), "");
        }
        scratch.write(replaced, bytes);
        if let Err(error) = Project::load(scratch.root()) {
            assert!(
                !error.to_string().contains('\x1b'),
                "a terminal would obey {error:?}"
            );
        }
    }
});
