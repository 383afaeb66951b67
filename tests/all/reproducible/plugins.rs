//! Recording a plugin, whose calls run on many instances.

use airsl_wasm::replay::{Recorder, Recording};
use airsl_wasm::{Call, Engine, HostModule, Lifetime, Plugin, Policy, Run, Script};

use crate::support::Scratch;

const FIRST: &str = "local count = math.random(1000)
    function step() count = count + 1 print(count, airsstack.host.pause(), math.random(1 << 40)) end
    function spin() while true do end end";
const SECOND: &str = "function step() print('second', math.random(1 << 40)) end";

fn summary<T>(run: &Run<T>) -> (String, u64, String) {
    let printed = String::from_utf8_lossy(&run.stdout).into();
    (printed, run.usage.fuel, run.usage.outcome.to_string())
}

#[test]
fn a_plugin_replays_through_overlapping_calls_a_breach_and_a_reload() {
    for lifetime in [Lifetime::Stateful, Lifetime::Isolated] {
        let host = HostModule::new("host").async_function("pause", |_, ()| async {
            tokio::task::yield_now().await;
            Ok(rand::random::<u32>())
        });
        let (recorder, limits) = (
            Recorder::new(),
            Policy::pure().limits().with_instructions(Some(10_000)),
        );
        let builder = Engine::builder()
            .policy(Policy::pure().with_limits(limits))
            .module(host);
        let loaded = Plugin::load(
            builder.record(&recorder),
            &Script::from_source(FIRST),
            lifetime,
        );
        let mut expected = vec![summary(&loaded)];
        let plugin = loaded.result.unwrap();
        let call = |name| plugin.run_async(Call::procedure(name, ()));
        let overlapping = futures::future::join_all(["step", "step", "spin", "step"].map(call));
        expected.extend(pollster::block_on(overlapping).iter().map(summary));
        expected.push(summary(&plugin.reload(&Script::from_source(SECOND))));
        expected.push(summary(&pollster::block_on(call("step"))));
        assert_eq!(expected[3].2, "instructions");

        let scratch = Scratch::new();
        recorder
            .recording()
            .unwrap()
            .save(scratch.path("plugin.rec"))
            .unwrap();
        let replay = Recording::load(scratch.path("plugin.rec"))
            .unwrap()
            .replay()
            .unwrap();
        assert!(replay.divergence.is_none(), "{lifetime:?}: {replay:?}");
        let replayed: Vec<_> = replay.runs.iter().map(summary).collect();
        assert_eq!(replayed, expected, "{lifetime:?}");
    }
}
