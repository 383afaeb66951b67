//! Loads a directory of extensions, sends them an event, and bills them to one account.

use airsl_wasm::{Ceiling, ExtensionHost, FuelAccount, Policy};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let account = FuelAccount::new(1_000_000_000);
    let host = ExtensionHost::new(Ceiling::new(Policy::confined())?)
        .events(["quote"])
        .account(account.clone());

    let report = host.load_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/extensions"))?;
    for (directory, error) in report.failed() {
        eprintln!("{}: {error}", directory.display());
    }
    for (name, run) in host.broadcast("quote", &serde_json::json!({ "grams": 1200 })) {
        println!(
            "{name}: {} cents for {} fuel",
            run.result?["cents"], run.usage.fuel
        );
    }
    println!("{} fuel left", account.balance());
    Ok(())
}
