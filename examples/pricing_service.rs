//! A service that runs each tenant's pricing plugin, and returns the fuel it used.
//!
//! ```text
//! cargo run --example pricing_service 8080
//! curl localhost:8080/bulk/price --json '{"quantity": 10, "unit_cents": 250}'
//! curl localhost:8080/bulk/plugin -X PUT -d 'function price(order) return 100 end'
//! ```
//!
//! It authenticates nobody, and so listens on loopback only.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use airsl_wasm::{Call, Engine, Error, FuelAccount, Lifetime, Plugin, Policy, Run, Script};
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{post, put};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const FUEL_PER_CALL: u64 = 10_000_000;
const OPENING_BALANCE: u64 = 500_000_000;
const PLUGINS: [(&str, &str); 2] = [
    (
        "flat",
        "function price(order) return order.quantity * order.unit_cents + 499 end",
    ),
    (
        "bulk",
        "function price(order)
           local total = order.quantity * order.unit_cents
           return order.quantity >= 10 and total * 90 // 100 or total
         end",
    ),
];

#[derive(Deserialize, Serialize)]
struct Order {
    quantity: u32,
    unit_cents: u32,
}

struct Tenant {
    plugin: Plugin,
    account: FuelAccount,
}

type Tenants = Arc<HashMap<&'static str, Tenant>>;
type Reply = (StatusCode, Json<Value>);

impl Tenant {
    fn load(name: &str, source: &str) -> airsl_wasm::Result<Self> {
        let limits = Policy::pure().limits().with_fuel(Some(FUEL_PER_CALL));
        let account = FuelAccount::new(OPENING_BALANCE);
        let builder = Engine::builder()
            .policy(Policy::pure().with_limits(limits))
            .account(account.clone());
        let script = Script::from_source(source).with_name(name);
        let plugin = Plugin::load(builder, &script, Lifetime::Isolated).result?;
        Ok(Self { plugin, account })
    }

    fn reply(&self, run: Run<impl Serialize>) -> Reply {
        let (status, mut body) = match run.result {
            Ok(result) => (StatusCode::OK, json!({ "result": result })),
            Err(error) => {
                let status = match error {
                    Error::AccountEmpty(_) => StatusCode::PAYMENT_REQUIRED,
                    _ => StatusCode::UNPROCESSABLE_ENTITY,
                };
                (status, json!({ "error": error.to_string() }))
            }
        };
        body["fuel"] = run.usage.fuel.into();
        body["balance"] = self.account.balance().into();
        (status, Json(body))
    }
}

fn find<'a>(tenants: &'a Tenants, name: &str) -> Result<&'a Tenant, Reply> {
    let unknown = || {
        (
            StatusCode::NOT_FOUND,
            Json(json!({ "error": "no such tenant" })),
        )
    };
    tenants.get(name).ok_or_else(unknown)
}

async fn price(
    State(tenants): State<Tenants>,
    Path(name): Path<String>,
    Json(order): Json<Order>,
) -> Result<Reply, Reply> {
    let tenant = find(&tenants, &name)?;
    let call = Call::<u64>::function("price", (order,));
    Ok(tenant.reply(tenant.plugin.run_async(call).await))
}

async fn replace_plugin(
    State(tenants): State<Tenants>,
    Path(name): Path<String>,
    source: Bytes,
) -> Result<Reply, Reply> {
    let tenant = find(&tenants, &name)?;
    let entry = Call::load(&Script::from_source(source).with_name(name));
    Ok(tenant.reply(tenant.plugin.reload_async(entry).await))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = std::env::args()
        .nth(1)
        .map_or(Ok(8080), |port| port.parse());
    let port: u16 = port.map_err(|_| "usage: pricing_service [PORT]")?;
    let mut tenants = HashMap::new();
    for (name, source) in PLUGINS {
        tenants.insert(name, Tenant::load(name, source)?);
    }
    let routes = Router::new()
        .route("/{tenant}/price", post(price))
        .route("/{tenant}/plugin", put(replace_plugin))
        .with_state(Arc::new(tenants));

    // A busy plugin always has more to do, so tokio must look for new requests between its turns.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .event_interval(1)
        .global_queue_interval(2)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        println!("listening on http://{}", listener.local_addr()?);
        Ok(axum::serve(listener, routes).await?)
    })
}
