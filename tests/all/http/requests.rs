//! Requests, their grants and their secret headers.

use airsl_wasm::{ChildEnvironment, Engine, GrantSet, Policy, SecretHeader};

use crate::support::http_server::Server;
use crate::support::scripts::{MODULES, audited, printed, raises};
use crate::support::{Ran, Scratch, finish};

const SECRET: &str = "t0p/Secret+value";

fn get(url: &str) -> String {
    format!("return http.request{{ url = '{url}' }}")
}

/// Runs `code` under a policy that grants both servers, and has a secret for the first.
fn with_secret(
    scratch: &Scratch,
    servers: [&Server; 2],
    secret: &str,
    flags: &[&str],
    code: &str,
) -> Ran {
    let [first, second] = servers.map(|server| &server.address);
    let policy = format!(
        "version = 1\n[capabilities.http]\nhosts = ['{first}', '{second}']\n\
         [[capabilities.http.secrets]]\nhost = '{first}'\nheader = 'Authorization'\nvariable = 'TOKEN'\nprefix = 'Bearer '\n"
    );
    scratch.write("policy.toml", policy);
    let code = [MODULES, code].concat();
    let args = [&["run", "--policy", "policy.toml"], flags, &["-e", &code]].concat();
    finish(scratch.command(&args).env("TOKEN", secret), b"")
}

#[test]
fn a_request_carries_its_method_headers_and_body() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let code = format!(
        "local r = http.request{{ method = 'put', url = '{}', headers = {{ ['X-Name'] = 'Zoë' }}, body = 'hello' }}
         local seen = json.decode(r.body)
         print(r.status, r.headers['content-type'], seen.method, seen.headers['x-name'], seen.body)",
        server.url("/echo")
    );
    let flags = ["--allow-net", &server.address, "--audit", "audit.jsonl"];
    assert_eq!(
        printed(&scratch, &flags, &code),
        "200\tapplication/json\tPUT\tZoë\thello"
    );
    assert_eq!(
        audited(&scratch),
        [format!("http.request {} true", server.address)]
    );
}

#[test]
fn binary_bodies_repeated_headers_and_error_statuses_come_back_as_they_are() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let code = format!(
        "local r = http.request{{ url = '{}' }} print(hash.hex(r.body), r.headers['x-twice'])
         r = http.request{{ url = '{}' }} print(r.status, r.body)",
        server.url("/bytes"),
        server.url("/missing")
    );
    assert_eq!(
        printed(&scratch, &["--policy", "trusted"], &code),
        "00fffe\ta, b\n404\tnothing here"
    );
}

#[test]
fn a_host_or_port_that_is_not_granted_is_refused_before_anything_is_sent() {
    let (scratch, granted, other) = (Scratch::new(), Server::start(), Server::start());
    let code = [MODULES, &get(&other.url("/echo"))].concat();
    scratch.eval(&[], &code).fails(
        1,
        &[
            "http.request denied",
            "no hosts are",
            "--allow-net",
            "http.hosts",
        ],
    );
    let flags = ["--allow-net", &granted.address, "--audit", "audit.jsonl"];
    scratch
        .eval(&flags, &code)
        .fails(1, &[&format!("the allowed hosts are {}", granted.address)]);
    assert_eq!(
        audited(&scratch),
        [format!("http.request {} false", other.address)]
    );
    assert!(other.seen().is_empty());
}

#[test]
fn a_name_for_loopback_needs_the_address_granted_too() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let name = format!("localhost:{}", server.port);
    let code = get(&format!("http://{name}/echo"));
    raises(
        &scratch,
        &["--allow-net", &name],
        &[(&code, "which is not a public address")],
    );
    assert!(server.seen().is_empty());
    printed(
        &scratch,
        &["--allow-net", &name, "--allow-net", &server.address],
        &code,
    );
    assert_eq!(server.seen()[0].headers["host"], name);
}

#[test]
fn each_redirect_is_checked_again() {
    let (scratch, granted, other) = (Scratch::new(), Server::start(), Server::start());
    let to = |target: &str| get(&granted.url(&format!("/302?{target}")));
    raises(
        &scratch,
        &["--allow-net", &granted.address],
        &[
            (
                &to(&other.url("/echo")),
                &format!("`{}` is not granted", other.address),
            ),
            (&to("file:///x"), "must start with http:// or https://"),
            (&get(&granted.url("/loop")), "more than 10 redirects"),
        ],
    );
    assert!(other.seen().is_empty());
}

#[test]
fn a_redirect_keeps_credentials_only_within_its_origin() {
    let (scratch, first, second) = (Scratch::new(), Server::start(), Server::start());
    let post = |path: &str| {
        format!(
            "http.request{{ method = 'POST', url = '{}', body = 'data',
               headers = {{ authorization = 'a', cookie = 'b', ['x-api-key'] = 'c', accept = 'text/x' }} }};",
            first.url(path)
        )
    };
    let code = post("/302?/echo") + &post(&format!("/307?{}", second.url("/echo")));
    printed(
        &scratch,
        &[
            "--allow-net",
            &first.address,
            "--allow-net",
            &second.address,
        ],
        &code,
    );
    let (same, other) = (&first.seen()[1], &second.seen()[0]);
    assert_eq!((&*same.method, &*same.body), ("GET", ""));
    assert_eq!(
        (&*other.method, &*other.body, &*other.headers["accept"]),
        ("POST", "data", "text/x")
    );
    for name in ["authorization", "cookie", "x-api-key"] {
        assert!(
            same.headers.contains_key(name) && !other.headers.contains_key(name),
            "{name}"
        );
    }
}

#[test]
fn a_response_is_bounded_after_decompression() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let flags = ["--allow-net", &server.address, "--memory-limit", "1MiB"];
    let small = format!(
        "print(#http.request{{ url = '{}' }}.body)",
        server.url("/zeros?300000")
    );
    assert_eq!(printed(&scratch, &flags, &small), "300000");
    raises(
        &scratch,
        &flags,
        &[(
            &get(&server.url("/zeros?1048577")),
            "larger than the memory limit of 1048576 bytes",
        )],
    );
}

#[test]
fn a_silent_server_meets_the_requests_timeout_or_the_runs() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let wait = |seconds| {
        format!(
            "airsstack.http.request{{ url = '{}', timeout = {seconds} }}",
            server.url("/never")
        )
    };
    raises(
        &scratch,
        &["--allow-net", &server.address],
        &[(&wait(0.2), "timed out after 200ms")],
    );
    let caught = format!("pcall(function() {} end)", wait(1e300));
    scratch
        .eval(
            &["--allow-net", &server.address, "--timeout", "1s"],
            &caught,
        )
        .fails(1, &["time limit of 1s"]);
}

#[test]
fn bad_requests_are_named_and_never_sent() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let with = |options: &str| {
        format!(
            "http.request{{ url = '{}', {options} }}",
            server.url("/echo")
        )
    };
    raises(
        &scratch,
        &["--allow-net", &server.address],
        &[
            ("http.request()", "bad argument"),
            ("http.request{}", "`url` is required"),
            (&get("/echo"), "`url` is not valid"),
            (
                &get(&format!("ftp://{}/", server.address)),
                "must start with http://",
            ),
            (
                &get(&format!("http://me:pw@{}/", server.address)),
                "cannot hold a user",
            ),
            (&with("verb = 'GET'"), "unknown option `verb`"),
            (&with("'GET'"), "unknown option `1`"),
            (&with("body = {}"), "http.request: `body` must be a string"),
            (
                &with("method = true"),
                "http.request: `method` must be UTF-8 text",
            ),
            (
                &with("headers = { 'Accept: x' }"),
                "`headers` must be a table of",
            ),
            (
                &with("headers = { a = {} }"),
                "`headers` must be a table of",
            ),
            (&with("timeout = 'soon'"), "`timeout` must be"),
            (&with("timeout = -1"), "`timeout` must be"),
            (&with("method = 'G T'"), "not an HTTP method"),
            (&with("method = 'trace'"), "TRACE cannot be used"),
            (
                &with("headers = { Host = 'other' }"),
                "`Host` is set by the host",
            ),
            (
                &with("headers = { ['a b'] = 'c' }"),
                "name that HTTP does not allow",
            ),
            (
                &with("headers = { a = 'b\\r\\nc: d' }"),
                "control character",
            ),
            (
                &with("headers = { a = ('x'):rep(70000) }"),
                "65536 bytes before its body",
            ),
        ],
    );
    assert!(server.seen().is_empty());
}

#[test]
fn https_never_falls_back_to_plain_text() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let failure = format!("http.request failed on `{}`", server.address);
    raises(
        &scratch,
        &["--allow-net", &server.address],
        &[(&get(&format!("https://{}/echo", server.address)), &failure)],
    );
    assert!(server.seen().is_empty());
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let (scratch, server, proxy) = (Scratch::new(), Server::start(), Server::start());
    let code = [MODULES, &get(&server.url("/echo"))].concat();
    let mut command = scratch.command(&["run", "--allow-net", &server.address, "-e", &code]);
    command.envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, proxy.url(""))));
    finish(command.env_remove("no_proxy").env_remove("NO_PROXY"), b"").ok();
    assert_eq!((server.seen().len(), proxy.seen().len()), (1, 0));
}

#[test]
fn a_secret_reaches_its_host_and_nothing_else() {
    let (scratch, first, second) = (Scratch::new(), Server::start(), Server::start());
    let code = format!(
        "local r = http.request{{ url = '{}', headers = {{ authorization = 'mine', range = 'bytes=0-3' }} }}
         print(json.decode(r.body).headers.authorization, r.headers['x-credential'])
         http.request{{ url = '{}' }}
         print(pcall(env.get, 'TOKEN') or next(env.all()))
         {}",
        first.url("/echo"),
        first.url(&format!("/302?{}", second.url("/echo"))),
        get(&first.url("/leak")),
    );
    let flags = ["--audit", "audit.jsonl", "--record", "run.rec"];
    let ran = with_secret(&scratch, [&first, &second], SECRET, &flags, &code)
        .fails(1, &["the redirect's address holds a secret"]);
    assert_eq!(ran.stdout, "Bearer [secret]\tBearer [secret]\nnil\n");
    assert_eq!(
        first.seen()[0].headers["authorization"],
        format!("Bearer {SECRET}")
    );
    assert!(!first.seen()[0].headers.contains_key("range"));
    assert!(!second.seen()[0].headers.contains_key("authorization"));

    let recording =
        String::from_utf8_lossy(&std::fs::read(scratch.path("run.rec")).unwrap()).into_owned();
    assert!(recording.contains(r#""authorization":"Bearer [secret]""#));
    for text in [&recording, &scratch.read("audit.jsonl"), &ran.stderr] {
        assert!(!text.contains("t0p"));
    }
    drop((first, second));
    let replayed = scratch.run(&["replay", "run.rec"]);
    assert_eq!((replayed.stdout, replayed.stderr), (ran.stdout, ran.stderr));
}

#[test]
fn a_missing_secret_stops_the_request() {
    let (scratch, server) = (Scratch::new(), Server::start());
    with_secret(&scratch, [&server; 2], "", &[], &get(&server.url("/echo")))
        .fails(1, &["variable TOKEN, which is not set"]);
    assert!(server.seen().is_empty());
}

#[test]
fn a_policy_that_would_show_a_secret_another_way_is_refused() {
    let secret = SecretHeader::new("api.test".parse().unwrap(), "x-key", "TOKEN");
    let grants = GrantSet::none().allow_secret_header(secret);
    let build = |grants, children| {
        let policy = Policy::confined()
            .with_grants(grants)
            .with_child_environment(children);
        Engine::builder()
            .policy(policy)
            .build()
            .map_err(|error| error.to_string())
    };
    let readable = build(grants.clone().allow_env("TOKEN"), ChildEnvironment::Granted);
    assert!(readable.unwrap_err().contains("also granted to the script"));
    let inherited = build(grants.clone().allow_exec("env"), ChildEnvironment::Inherit);
    assert!(
        inherited
            .unwrap_err()
            .contains(r#"proc.child_env = "granted""#)
    );
    build(grants.allow_exec("env"), ChildEnvironment::Granted).unwrap();
}

#[test]
fn an_empty_body_has_a_length_where_servers_expect_one() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let code = format!(
        "for _, method in ipairs{{ 'POST', 'PUT', 'PATCH', 'GET' }} do
           print(json.decode(http.request{{ method = method, url = '{}' }}.body).headers['content-length'])
         end",
        server.url("/echo")
    );
    let flags = ["--allow-net", &server.address];
    assert_eq!(printed(&scratch, &flags, &code), "0\n0\n0\nnil");
}
