//! The scripts in `examples/scripts`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::support::scripts::printed;
use crate::support::{Scratch, finish, repository};

fn examples() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_from(&repository("examples/scripts"));
    scratch
}

#[test]
fn the_pricing_rule_is_exact_and_keeps_the_time_of_day_across_daylight_saving() {
    let scratch = examples();
    let command = [
        "run",
        "--allow-read",
        "prices.toml",
        "pricing.lua",
        "prices.toml",
    ];
    assert_eq!(
        scratch
            .run_with_stdin(&command, scratch.read("order.json"))
            .ok(),
        "{\"due\":\"2024-04-04T00:30:00+02:00\",\"net\":\"240.94\",\"tax\":\"45.78\",\"total\":\"286.72\"}\n"
    );
    scratch
        .run_with_stdin(&command, scratch.read("order.json").replace("cup", "mug"))
        .fails(1, &["no price for \"mug\""]);
}

#[test]
fn the_report_sums_by_local_month_however_the_file_was_saved() {
    let scratch = examples();
    let clean = scratch.read("sales.csv");
    scratch.write(
        "excel.csv",
        format!("\u{feff}{clean},,,\n")
            .replace(',', ";")
            .replace('\n', "\r\n"),
    );
    for file in ["sales.csv", "excel.csv"] {
        assert_eq!(
            scratch
                .run(&["run", "--allow-read", file, "report.lua", file])
                .ok(),
            "month,region,sales,amount\n2024-01,North,2,0.30\n2024-02,North,1,19.99\n2024-02,South,2,99.50\n"
        );
    }
}

#[test]
fn the_webhook_check_accepts_a_signed_recent_delivery_once() {
    const HEADER: &str =
        "t=1700000000,v1=1d14f22ba4018265e5baa3ae477af6823059b90e3e166a2aae7c87040c151af6";
    let scratch = examples();
    let deliver = |now, header, body: &str| {
        let grants = ["--allow-env", "WEBHOOK_SECRET", "--kv", "state.db"];
        let args = [
            &["run", "--deterministic", "--now", now],
            &grants[..],
            &["webhook.lua", header],
        ]
        .concat();
        finish(
            scratch.command(&args).env("WEBHOOK_SECRET", "example"),
            body.as_bytes(),
        )
    };
    let body = r#"{"id":"evt_1"}"#;
    deliver("1700000010", HEADER, r#"{"id":"evt_2"}"#).fails(1, &["the signature is wrong"]);
    deliver("1700000010", "v1=", body).fails(1, &["malformed"]);
    deliver("1700000301", HEADER, body).fails(1, &["not recent"]);
    assert_eq!(deliver("1700000010", HEADER, body).ok(), "accepted evt_1\n");
    deliver("1700000020", HEADER, body).fails(1, &["seen before"]);
}

#[test]
fn the_sync_retries_follows_pages_and_holds_a_lock() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    let items = move |RawQuery(query): RawQuery| async move {
        match (counter.fetch_add(1, Ordering::Relaxed), query) {
            (1, _) => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0.01")]).into_response(),
            (_, None) => r#"{"items": [{"id": 1}, {"id": 2}], "next": "?page=2"}"#.into_response(),
            (_, Some(_)) => {
                r#"{"items": [{"id": 3, "name": "tea"}], "next": null}"#.into_response()
            }
        }
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let routes = axum::Router::new().route("/items", axum::routing::get(items));
    runtime.spawn(axum::serve(listener, routes).into_future());

    let (scratch, store) = (examples(), ["--kv", "state.db"]);
    let sync = |path: &str| {
        let url = format!("http://{address}{path}");
        scratch.run(&[
            "run",
            "--allow-net",
            &address,
            "--kv",
            "state.db",
            "sync.lua",
            &url,
        ])
    };
    assert_eq!(sync("/items").ok(), "3 items, 3 changed\n");
    assert_eq!(requests.load(Ordering::Relaxed), 3);
    sync("/missing").fails(1, &["answered 404"]);
    assert_eq!(sync("/items").ok(), "3 items, 0 changed\n");
    let code = "kv.set('lock', 'another') print(kv.get('item/3'))";
    assert_eq!(printed(&scratch, &store, code), r#"{"id":3,"name":"tea"}"#);
    sync("/items").fails(1, &["another sync is running"]);
}
