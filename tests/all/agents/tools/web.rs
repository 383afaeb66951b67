//! Searching the web, fetching pages, and curating them.

use super::*;

#[tokio::test]
async fn web_fetch_gives_a_pages_text_or_says_why_not() {
    let html = b"<style>p {}</style><script>run()</script><h1>Caf\xe9</h1><p>Tea &amp; <a href='/cake'>cake</a>";
    let site = Server::start([
        page("text/HTML; charset=\"ISO-8859-1\"", html),
        page("application/json", "{\"a\": \"<b>\"}"),
        page("text/html", "<b>".repeat(500) + "deep"),
        page("text/plain", "x".repeat(100_007)),
        page("application/pdf", "%PDF"),
        refusal(404, "0", json!("gone")),
        page("text/html", "<span>".repeat(600)),
    ]);
    let fixture = reaching(&site);
    let fetch = || fixture.tool("web_fetch", json!({ "url": site.url }));
    assert_eq!(
        fetch().await.unwrap(),
        format!(
            "# Café\n\nTea & [cake][1]\n\n[1]: http://{}/cake\n",
            site.address
        )
    );
    assert_eq!(fetch().await.unwrap(), "{\"a\": \"<b>\"}");
    assert!(fetch().await.unwrap().contains("deep"));
    assert!(
        fetch()
            .await
            .unwrap()
            .ends_with("x\n[7 more bytes are left out]")
    );
    for expected in [
        "application/pdf, which is not text",
        "status 404",
        "512 elements deep",
    ] {
        assert_fails(fetch().await, expected);
    }
}

#[tokio::test]
async fn web_search_sends_the_query_as_text_and_lists_the_hits() {
    let hit = |name: &str| json!({ "title": name, "url": format!("https://example.com/{name}"), "content": "two\nlines" });
    let found = json!({ "results": [hit("a"), hit("b")] }).to_string();
    let site = Server::start([
        page("application/json", found),
        refusal(403, "0", json!("no")),
    ]);
    let fixture = reaching(&site);
    let builder = fixture
        .builder()
        .web_search(&format!("http://{}", site.address));
    let host = builder.unwrap().build().unwrap();
    let search = || {
        fixture.tool_of(
            &host,
            "web_search",
            json!({ "query": "tea&format=csv #1", "max_results": 1 }),
        )
    };
    assert_eq!(
        search().await.unwrap(),
        "1. a\n   https://example.com/a\n   two lines"
    );
    assert_eq!(
        site.targets(),
        ["/search?q=tea%26format%3Dcsv+%231&format=json"]
    );
    assert_fails(search().await, "`search.formats`");
}

#[tokio::test]
async fn curating_touches_only_fetched_pages_and_needs_a_write_grant() {
    let mut fixture = Fixture::new();
    let fetched = "---\nurl: https://example.com/\n---\n";
    fixture.scratch.write(".cache/s/page.md", fetched);
    fixture.scratch.write(".cache/s/mine.md", "Not a page.");
    let code = "return ctx:curate_web_cache('s')";
    assert_fails(fixture.evaluate(code).await, "denied");
    fixture.policy =
        Policy::confined().with_grants(GrantSet::none().allow_write(&fixture.scratch.root));
    assert_fails(
        fixture.evaluate("ctx:curate_web_cache('../notes')").await,
        "not the id",
    );
    assert_eq!(
        fixture.evaluate(code).await.unwrap(),
        r#"{"deleted":1,"edges":0,"moved":0}"#
    );
    assert_eq!(fixture.scratch.read(".cache/s/mine.md"), "Not a page.");
}

#[tokio::test]
async fn curating_keeps_a_page_wherever_its_address_may_be_meant() {
    let fixture = Fixture::writable();
    let curate = async |url: &str, note: &str| {
        fixture
            .scratch
            .write(".cache/s/page.md", format!("---\nurl: {url}\n---\n"));
        fixture.scratch.write("notes/n.md", note);
        fixture
            .evaluate("return ctx:curate_web_cache('s').moved")
            .await
            .unwrap()
    };
    for (path, note, moved) in [
        ("a", "[x](https://example.com/a)—good", "1"),
        ("a", "見て https://example.com/a。", "1"),
        ("a", "[x](https://example.com/a)'s", "1"),
        (
            "a",
            "https://example.com/b,http://www.Example.com/a/#top",
            "1",
        ),
        ("a?utm=1", "see example.com/a", "1"),
        ("a?x=1&y=2", "https://example.com/a?y=2&amp;x=1", "1"),
        ("%E8%8C%B6_(a)", r"https://example.com/茶\_\(a\)を見て", "1"),
        ("a", "https://example.com/ab https://example.com/a/b", "0"),
        ("a?v=1", "https://example.com/a?v=2", "0"),
    ] {
        assert_eq!(
            curate(&format!("https://example.com/{path}"), note).await,
            moved,
            "{note}"
        );
        assert!(!fixture.scratch.path(".cache/s/page.md").exists());
    }
    assert_eq!(
        curate("https://xn--bcher-kva.example/", "https://bücher.example.").await,
        "1"
    );

    let outside = Scratch::new();
    let unreadable = fixture.scratch.path("notes/link.md");
    std::os::unix::fs::symlink(outside.write("far.md", ""), unreadable).unwrap();
    assert_eq!(curate("https://example.com/a", "").await, "0");
    assert!(fixture.scratch.path(".cache/s/page.md").exists());
}

#[tokio::test]
async fn links_are_resolved_against_the_page_that_answered() {
    use axum::response::{IntoResponse, Redirect};
    let (other, to) = (Server::start([]), |url: &str| {
        Redirect::to(url).into_response()
    });
    let responses = [
        to("/docs/"),
        page("text/html", "<a href='next'>n</a>"),
        page("text/html", "<base href='/b/'><a href='next'>n</a>"),
        to(&other.url),
    ];
    let site = Server::start(responses.into_iter().chain((0..11).map(|_| to("/again"))));
    let fixture = reaching(&site);
    let fetch = || fixture.tool("web_fetch", json!({ "url": site.url }));
    for folder in ["docs", "b"] {
        let expected = format!("[n][1]\n\n[1]: http://{}/{folder}/next\n", site.address);
        assert_eq!(fetch().await.unwrap(), expected);
    }
    assert_fails(fetch().await, "denied");
    assert!(other.targets().is_empty());
    assert_fails(fetch().await, "more than 10 redirects");
}
