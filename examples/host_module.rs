//! Gives scripts an async Rust function, which is billed, can fail, and obeys the deadline.

use std::time::Duration;

use airsl_wasm::{Call, Engine, HostContext, HostModule, HostResult, Policy, Script};
use serde::Serialize;

const SCRIPT: &str = r#"
function describe(product)
  local found, stock = pcall(airsstack.inventory.stock, product)
  if not found then return "unavailable" end
  return stock.count .. " in stock at " .. stock.warehouse
end
"#;

/// Set by the host for each call; the script cannot choose it.
struct Warehouse(&'static str);

#[derive(Serialize)]
struct Stock {
    count: u32,
    warehouse: &'static str,
}

async fn stock(context: HostContext, product: String) -> HostResult<Stock> {
    context.charge(50_000)?;
    let Warehouse(warehouse) = context.data().ok_or("this call has no warehouse")?;
    // The sleeps stand for a database.
    tokio::time::sleep(Duration::from_millis(5)).await;
    match product.as_str() {
        "tea" => Ok(Stock {
            count: 12,
            warehouse,
        }),
        "archive" => {
            tokio::time::sleep(Duration::from_secs(3600)).await;
            Ok(Stock {
                count: 1,
                warehouse,
            })
        }
        _ => Err("no such product".into()),
    }
}

#[tokio::main]
async fn main() -> airsl_wasm::Result<()> {
    let policy = Policy::confined();
    let limits = policy.limits().with_timeout(Some(Duration::from_secs(2)));
    let engine = Engine::builder()
        .policy(policy.with_limits(limits))
        .module(HostModule::new("inventory").async_function("stock", stock))
        .build_async()
        .await?;
    engine
        .run_async(Call::eval(&Script::from_source(SCRIPT)))
        .await
        .result?;

    for product in ["tea", "silk", "archive"] {
        let call = Call::<String>::function("describe", (product,)).with_data(Warehouse("north"));
        match engine.run_async(call).await.result {
            Ok(description) => println!("{product}: {description}"),
            Err(error) => match error.exhausted_limit() {
                Some(limit) => println!("{product}: stopped by the {limit} limit"),
                None => return Err(error),
            },
        }
    }
    Ok(())
}
