//! Two tenants run one script at the same time in one process, under `policies/tenants`.
//!
//! Try `ACME_REGION=eu GLOBEX_REGION=us cargo run --example tenants`.

use std::error::Error;
use std::sync::Arc;

use airsl_wasm::{Engine, HostModule, PolicyLoader, Script, TenantDirectory};
use tokio::sync::Barrier;

const SCRIPT: &str = r#"
local fs, env = airsstack.fs, airsstack.env
local root, me, other = arg[1], arg[2], arg[3]

_G[me] = "set"
airsstack.demo.meet() -- Both tenants are now part-way through, each with its global set.

local function try(action, ...)
  local allowed, value = pcall(action, ...)
  return allowed and tostring(value) or "refused"
end
for _, tenant in ipairs { me, other } do
  print(("%s sees of %s: file %s, variable %s, global %s"):format(me, tenant,
    try(fs.read, root .. "/tenants/" .. tenant .. "/plan.txt"),
    try(env.get, tenant:upper() .. "_REGION"),
    _G[tenant]))
end
airsstack.demo.meet()
"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let data = tempfile::tempdir()?;
    for (tenant, plan) in [("acme", "anvils"), ("globex", "hammocks")] {
        let home = data.path().join("tenants").join(tenant);
        std::fs::create_dir_all(&home)?;
        std::fs::write(home.join("plan.txt"), plan)?;
    }
    let root = data.path().to_str().ok_or("TMPDIR is not UTF-8")?;
    let policies = concat!(env!("CARGO_MANIFEST_DIR"), "/policies/tenants");
    let tenants = TenantDirectory::open(policies, PolicyLoader::new().var("ROOT", root))?;

    let barrier = Arc::new(Barrier::new(2));
    let demo = HostModule::new("demo").async_function("meet", move |_, (): ()| {
        let barrier = Arc::clone(&barrier);
        async move { Ok(barrier.wait().await.is_leader()) }
    });
    let run = async |me, other| -> Result<String, Box<dyn Error>> {
        let builder = Engine::builder()
            .policy(tenants.policy(me)?)
            .module(demo.clone());
        let script = Script::from_source(SCRIPT).with_args([root, me, other]);
        let run = builder
            .build_async()
            .await?
            .run_async(airsl_wasm::Call::eval(&script))
            .await;
        run.result?;
        Ok(String::from_utf8(run.stdout)?)
    };
    let (acme, globex) = tokio::try_join!(run("acme", "globex"), run("globex", "acme"))?;
    print!("{acme}{globex}");
    Ok(())
}
