//! Fetches JSON from a loopback server, caches it in `kv`, and replays that with both gone.
//!
//! `cargo run --example fetch`

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;

use airsl_wasm::replay::{Recorder, Recording};
use airsl_wasm::{Engine, GrantSet, KvGrant, Policy, Script};

/// Answers one request, and then closes the port.
fn serve_once(listener: TcpListener) -> io::Result<()> {
    let (mut client, _) = listener.accept()?;
    for line in BufReader::new(&client).lines() {
        if line?.is_empty() {
            break;
        }
    }
    client.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{\"EUR\": 0.92, \"GBP\": 0.79}")
}

fn main() -> Result<(), Box<dyn Error>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let server = std::thread::spawn(|| serve_once(listener));

    let (cache, kept) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let grants = GrantSet::none()
        .allow_net(address.to_string().parse()?)
        .allow_kv(KvGrant::new("rates").in_file(cache.path().join("cache.db")));
    let builder = Engine::builder().policy(Policy::confined().with_grants(grants));
    let script = Script::from_source(include_str!("rates.lua"))
        .with_name("rates.lua")
        .with_args([format!("http://{address}/rates"), "EUR".into()]);

    let recorder = Recorder::new();
    let first = builder.clone().record(&recorder).build()?.eval(&script);
    first.result?;
    print!("first run:  {}", String::from_utf8(first.stdout)?);
    let file = kept.path().join("first.recording");
    recorder.recording()?.save(&file)?;
    server.join().expect("the server does not panic")?;

    let second = builder.build()?.eval(&script);
    second.result?;
    print!("second run: {}", String::from_utf8(second.stdout)?);

    cache.close()?;
    let replay = Recording::load(&file)?.replay()?;
    print!("replay:     ");
    replay.write_output(io::stdout(), io::stderr())?;
    match replay.divergence {
        Some(divergence) => println!("{divergence}"),
        None => println!(
            "fuel: {} then, {} now",
            first.usage.fuel, replay.runs[0].usage.fuel
        ),
    }
    Ok(())
}
