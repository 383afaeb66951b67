//! What a script can ask of a request, and several requests at once.

use crate::support::Scratch;
use crate::support::http_server::Server;
use crate::support::scripts::{MODULES, printed, raises};

#[test]
fn json_and_query_are_encoded() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let code = format!(
        "http.request{{ url = '{0}?a=1#part', query = {{ q = 'x&y=é', id = {{ 1, 2 }} }}, json = {{ n = 1 }} }}
         http.request{{ url = '{0}', method = 'PUT', json = false, headers = {{ ['Content-Type'] = 'text/x' }} }}",
        server.url("/echo")
    );
    printed(&scratch, &["--allow-net", &server.address], &code);
    let seen = server.seen().into_iter().map(|seen| {
        let kind = &seen.headers["content-type"];
        format!("{} {} {kind} {}", seen.method, seen.target, seen.body)
    });
    assert_eq!(
        Vec::from_iter(seen),
        [
            r#"POST /echo?a=1&id=1&id=2&q=x%26y%3D%C3%A9 application/json {"n":1}"#,
            "PUT /echo text/x false"
        ]
    );
}

#[test]
fn a_mistake_in_the_options_is_named() {
    let cases = [
        (
            "http.request{ url = 'http://a.test', json = {}, body = '' }",
            "not both",
        ),
        (
            "http.request{ url = 'http://a.test', json = { 1, a = 2 } }",
            "would be lost",
        ),
        (
            "http.request{ url = 'http://a.test', redirects = 0 }",
            "true or false",
        ),
        (
            "http.request{ url = 'http://a.test', query = 'a=1' }",
            "`query` must be",
        ),
        (
            "http.request_all{ url = 'http://a.test' }",
            "a list of requests",
        ),
        (
            "local all = {} for i = 1, 65 do all[i] = { url = 'x' } end http.request_all(all)",
            "at most 64",
        ),
    ];
    raises(&Scratch::new(), &[], &cases);
}

#[test]
fn a_redirect_can_be_had_as_it_is_and_a_repeated_header_as_a_list() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let code = format!(
        "local r = http.request{{ url = '{}', redirects = false }} print(r.status, r.headers.location)
         print(json.encode(http.request{{ url = '{}' }}.header_lists['x-twice']))",
        server.url("/302?/echo"),
        server.url("/bytes")
    );
    let flags = ["--allow-net", &server.address];
    assert_eq!(
        printed(&scratch, &flags, &code),
        "302\t/echo\n[\"a\",\"b\"]"
    );
}

#[test]
fn requests_are_under_way_together_and_each_has_its_own_ending() {
    let (scratch, server) = (Scratch::new(), Server::start());
    // The server answers `/meet` only once two such requests have arrived.
    let code = format!(
        "{MODULES} for _, r in ipairs(http.request_all{{
           {{ url = '{0}?first' }}, {{ url = 'http://other.test' }}, {{ url = '{0}?second' }},
         }}) do print(r.body, r.error and r.error.kind) end",
        server.url("/meet")
    );
    let flags = ["--allow-net", &server.address, "--record", "run.rec"];
    let expected = "first\tnil\nnil\tdenied\nsecond\tnil\n";
    assert_eq!(scratch.eval(&flags, &code).ok(), expected);
    drop(server);
    assert_eq!(scratch.run(&["replay", "run.rec"]).ok(), expected);
}

#[test]
fn the_bodies_of_one_call_share_the_memory_limit() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let code = format!(
        "local all, kept = {{}}, 0
         for i = 1, 3 do all[i] = {{ url = '{}' }} end
         for _, r in ipairs(http.request_all(all)) do
           if r.error then assert(r.error:find('memory limit')) else kept = kept + 1 end
         end
         print(kept <= 1)",
        server.url("/zeros?2200000")
    );
    let flags = ["--allow-net", &server.address, "--memory-limit=4MiB"];
    assert_eq!(printed(&scratch, &flags, &code), "true");
}
