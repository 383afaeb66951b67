//! Compressed bodies, and bodies that go to a file.

use crate::support::Scratch;
use crate::support::http_server::Server;
use crate::support::scripts::{MODULES, printed, raises};

#[test]
fn every_member_of_a_gzip_body_is_undone_under_each_name_of_the_coding() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let flags = ["--allow-net", &server.address];
    for coding in ["gzip", "GZIP", "x-gzip"] {
        let url = server.url(&format!("/members?{coding}"));
        let code = format!(
            "local r = http.request{{ url = '{url}' }}
             print(r.body, r.headers['content-encoding'], #http.request{{ url = '{url}', method = 'HEAD' }}.body)"
        );
        assert_eq!(printed(&scratch, &flags, &code), "one two three\tnil\t0");
    }
    let cut = format!("http.request{{ url = '{}' }}", server.url("/cut-gzip"));
    raises(&scratch, &flags, &[(&cut, "not valid gzip")]);
}

#[test]
fn a_range_is_asked_of_the_body_as_it_is() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let url = server.url("/echo");
    let code = format!(
        "http.request{{ url = '{url}' }} http.request{{ url = '{url}', headers = {{ Range = 'bytes=2-' }} }}"
    );
    printed(&scratch, &["--allow-net", &server.address], &code);
    let codings = server.seen().into_iter();
    let codings: Vec<_> = codings
        .map(|seen| seen.headers["accept-encoding"].clone())
        .collect();
    assert_eq!(codings, ["gzip", "identity"]);
}

fn save(server: &Server, path: &str) -> String {
    let url = server.url(path);
    format!(
        "local r = http.request{{ url = '{url}', save = 'out/file' }} print(r.status, r.saved, r.body)"
    )
}

#[test]
fn a_download_may_be_larger_than_memory() {
    let (scratch, server) = (Scratch::new(), Server::start());
    scratch.write("out/file", "old");
    let flags = [
        "--allow-net",
        &server.address,
        "--allow-write=out",
        "--memory-limit=1MiB",
    ];
    assert_eq!(
        printed(&scratch, &flags, &save(&server, "/zeros?3000000")),
        "200\t3000000\t"
    );
    assert!(scratch.read("out/file") == "\0".repeat(3_000_000));
}

#[test]
fn a_download_that_fails_leaves_the_old_file_and_nothing_else() {
    let (scratch, server) = (Scratch::new(), Server::start());
    scratch.write("out/file", "old");
    let flags = [
        "--allow-net",
        &server.address,
        "--allow-write=out",
        "--disk-limit=100000",
    ];
    let missing = printed(&scratch, &flags, &save(&server, "/missing"));
    assert_eq!(missing, "404\tnil\tnothing here");
    raises(
        &scratch,
        &flags,
        &[(&save(&server, "/cut-gzip"), "not valid gzip")],
    );
    let url = server.url("/echo");
    for part in ["method = 'HEAD'", "headers = { Range = 'bytes=2-' }"] {
        let code = format!("http.request{{ url = '{url}', save = 'out/file', {part} }}");
        raises(&scratch, &flags, &[(&code, "replaces the whole file")]);
    }
    assert_eq!(
        printed(&scratch, &flags, &save(&server, "/empty")),
        "204\tnil\t"
    );
    let too_large = [MODULES, &save(&server, "/zeros?3000000")].concat();
    scratch.eval(&flags, &too_large).fails(1, &["disk limit"]);
    assert_eq!(scratch.read("out/file"), "old");
    assert_eq!(scratch.path("out").read_dir().unwrap().count(), 1);
}

#[test]
fn a_download_to_a_file_that_is_not_granted_sends_nothing() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let cases = [(&*save(&server, "/echo"), "outside the granted write roots")];
    raises(&scratch, &["--allow-net", &server.address], &cases);
    assert!(server.seen().is_empty());
}
