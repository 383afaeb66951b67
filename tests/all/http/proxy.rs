//! The operator's proxy. The test server stands in for one: it notes each request, and answers it.

use crate::support::http_server::Server;
use crate::support::{Ran, Scratch, finish};

fn through(proxy: &str, grant: &str, url: &str) -> Ran {
    let scratch = Scratch::new();
    let code = format!(
        "print(airsstack.http.request{{ url = '{url}', headers = {{ ['Proxy-Authorization'] = 'mine' }} }}.status)"
    );
    let mut command = scratch.command(&["run", "--allow-net", grant, "-e", &code]);
    finish(command.env("AIRSL_HTTP_PROXY", proxy), b"")
}

#[test]
fn a_request_goes_to_the_proxy_with_its_credentials() {
    let (proxy, origin) = (Server::start(), Server::start());
    let (address, url) = (
        format!("http://user:word@{}", proxy.address),
        origin.url("/echo"),
    );
    assert_eq!(through(&address, &origin.address, &url).ok(), "200\n");
    let seen = &proxy.seen()[0];
    assert_eq!(seen.target, url);
    assert_eq!(seen.headers["proxy-authorization"], "Basic dXNlcjp3b3Jk");
    assert!(origin.seen().is_empty());
}

#[test]
fn the_grants_and_the_address_rule_hold_behind_a_proxy() {
    let (proxy, origin) = (Server::start(), Server::start());
    let by_name = format!("http://localhost:{}/", origin.port);
    through(&proxy.url(""), "localhost", &by_name).fails(1, &["not a public address"]);
    through(&proxy.url(""), "localhost", &origin.url("/")).fails(1, &["is not granted"]);
    assert!(proxy.seen().is_empty());
}

#[test]
fn a_proxy_that_cannot_be_used_is_not_gone_round_nor_shown() {
    let origin = Server::start();
    let ran = through("user:word@proxy", &origin.address, &origin.url("/echo"));
    let ran = ran.fails(1, &["AIRSL_HTTP_PROXY"]);
    assert!(!ran.stderr.contains("word") && origin.seen().is_empty());
}

#[test]
fn a_proxy_is_shown_no_secret() {
    let (scratch, proxy, origin) = (Scratch::new(), Server::start(), Server::start());
    let policy = format!(
        "version = 1\n[capabilities.http]\nhosts = ['{0}']\n\
         secrets = [{{ host = '{0}', header = 'Authorization', variable = 'TOKEN' }}]",
        origin.address
    );
    scratch.write("policy.toml", policy);
    let code = format!(
        "airsstack.http.request{{ url = '{}' }}",
        origin.url("/echo")
    );
    let mut command = scratch.command(&["run", "--policy=policy.toml", "-e", &code]);
    command
        .env("AIRSL_HTTP_PROXY", proxy.url(""))
        .env("TOKEN", "t");
    finish(&mut command, b"").fails(1, &["only over https"]);
    assert!(proxy.seen().is_empty());
}
