//! Grants of some methods, of a path, and of a range of addresses.

use airsl_wasm::{GrantSet, HostPattern, Policy};

use crate::support::Scratch;
use crate::support::http_server::Server;
use crate::support::scripts::{audited, printed, raises};

#[test]
fn only_the_granted_methods_and_paths_are_sent() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let grants = ["/echo", "/302"].map(|path| format!("--allow-net=GET {}{path}", server.address));
    let flags = [&*grants[0], &*grants[1]];
    let send = |path, rest| format!("http.request{{ url = '{}', {rest} }}", server.url(path));
    printed(
        &scratch,
        &[flags[0], "--audit=audit.jsonl"],
        &send("/echo?a", ""),
    );
    assert_eq!(
        audited(&scratch),
        [format!("http.request GET {}/echo true", server.address)]
    );
    let overridden = "headers = { ['X-HTTP-Method-Override'] = 'DELETE' }";
    let cases = [
        (&*send("/echo", "method = 'POST'"), "`POST 127.0.0.1"),
        (&send("/bytes", ""), "/bytes` is not granted"),
        (
            &send("/echo", overridden),
            "with the header x-http-method-override` is not",
        ),
        (
            &send("/echo/..%2fbytes", ""),
            "with a path that may hide a ..` is not",
        ),
        (&send("/302?/bytes", ""), "/bytes` is not granted"),
    ];
    raises(&scratch, &flags, &cases);
    let sent: Vec<_> = server.seen().into_iter().map(|seen| seen.target).collect();
    assert_eq!(sent, ["/echo?a", "/302?/bytes"]);
}

#[test]
fn a_range_lets_a_granted_name_lead_into_it() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let code = format!(
        "print(http.request{{ url = 'http://localhost:{}/echo' }}.status)",
        server.port
    );
    let range = format!("--allow-net=127.0.0.0/8:{}", server.port);
    raises(&scratch, &[&range], &[(&code, "is not granted")]);
    assert_eq!(
        printed(&scratch, &[&range, "--allow-net=localhost"], &code),
        "200"
    );
}

#[test]
fn a_pattern_reads_back_as_it_is_shown_or_says_what_is_wrong() {
    for (written, shown) in [
        (
            "post, Get API.test:443/v1/é",
            "GET,POST api.test:443/v1/%C3%A9",
        ),
        ("api.test/", "api.test"),
        ("api.test.%2e", "api.test"),
        ("fd00::/8:80/a", "[fd00::]/8:80/a"),
        ("10.0.0.1/32", "10.0.0.1"),
        ("10.0.0.1/32/8", "10.0.0.1/32/8"),
        ("10.0.0.1:80/8", "10.0.0.1:80/8"),
        ("[::1]/a", "[::1]/128/a"),
    ] {
        let pattern: HostPattern = written.parse().unwrap();
        assert_eq!(pattern.to_string(), shown);
        assert_eq!(shown.parse::<HostPattern>().unwrap(), pattern);
    }
    for (written, reason) in [
        ("10.0.0.1/8", "starts at 10.0.0.0/8"),
        ("10.0.0.0/33", "more bits"),
        ("https://api.test", "leave out the scheme"),
        ("api.test/v1/*", "covers all below it"),
        ("api.test/v1/../v2", "`..`"),
        ("%2a.a.test", "is not a host"),
        ("a.test b.test", "must be methods"),
    ] {
        let message = written.parse::<HostPattern>().unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_ceiling_holds_methods_paths_and_ranges() {
    let granting = |text: &str| {
        Policy::confined().with_grants(GrantSet::none().allow_net(text.parse().unwrap()))
    };
    for (narrow, wide) in [
        ("GET a.test/v1/x", "GET,POST a.test/v1"),
        ("GET a.test", "a.test"),
        ("a.test/v1/", "a.test/v1"),
        ("10.1.0.0/16:80", "10.0.0.0/8"),
        ("10.0.0.0", "10.0.0.0/8"),
    ] {
        assert!(
            granting(narrow).excesses(&granting(wide)).is_empty(),
            "{narrow}"
        );
        assert_eq!(
            granting(wide).excesses(&granting(narrow)).len(),
            1,
            "{wide}"
        );
    }
}
