//! The rules as pure functions. Nothing here opens a connection.

use super::*;

fn granting(patterns: &[&str]) -> GrantSet {
    patterns.iter().fold(GrantSet::none(), |grants, pattern| {
        grants.allow_net(pattern.parse().unwrap())
    })
}

fn allows(grants: &GrantSet, method: Method, url: &str) -> bool {
    let destination = Destination::of(&method, &url.parse().unwrap(), &HeaderMap::new()).unwrap();
    is_granted(grants, Asked::new(grants, &destination).0)
}

#[test]
fn loopback_private_and_link_local_addresses_are_not_public() {
    let addresses = "0.0.0.0 0.1.2.3 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1
        127.255.255.254 169.254.0.1 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.8 192.168.1.1
        198.19.255.255 224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1
        fe80::1 fec0::1 fc00::1 fdff::1 ff02::1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1";
    for address in addresses.split_whitespace() {
        assert!(!is_public(address.parse().unwrap()), "{address}");
    }
}

#[test]
fn the_neighbours_of_reserved_networks_are_public() {
    let addresses = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0
        169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 223.255.255.255
        ::ffff:11.0.0.0 64:ff9b::11.0.0.0 2002:b00:: 2001:200:: 2a00::1";
    for address in addresses.split_whitespace() {
        assert!(is_public(address.parse().unwrap()), "{address}");
    }
}

#[test]
fn a_private_address_needs_its_own_grant_for_that_port() {
    let passes = |grants: &GrantSet, address: &str| {
        let address: SocketAddr = address.parse().unwrap();
        let name = HostPattern::exactly(Host::Domain("name".into()), address.port());
        may_connect(grants, &name, address.ip())
    };
    let grants = granting(&["*.example.com", "localhost", "10.0.0.5:8080", "[::1]"]);
    assert!(passes(&grants, "11.0.0.1:443"));
    assert!(passes(&grants, "10.0.0.5:8080"));
    assert!(passes(&grants, "[::ffff:10.0.0.5]:8080"));
    assert!(passes(&grants, "[::1]:9"));
    assert!(!passes(&grants, "10.0.0.5:8081"));
    assert!(!passes(&grants, "10.0.0.6:8080"));
    assert!(!passes(&grants, "127.0.0.1:8080"));
    assert!(passes(&GrantSet::unrestricted(), "127.0.0.1:8080"));
}

#[test]
fn a_url_is_judged_by_the_host_and_port_that_it_really_names() {
    let grants = granting(&["*.example.com:443", "api.test"]);
    for (url, expected) in [
        ("https://a.b.example.com/", true),
        ("https://A.Example.COM./", true),
        ("http://api.test:81/", true),
        ("http://a.example.com/", false),
        ("https://example.com/", false),
        ("https://badexample.com/", false),
        ("https://a.example.com.other.test/", false),
        ("https://api.test@other.test/", false),
        ("https://other.test\\@api.test/", false),
        ("https://other.test/#.example.com", false),
    ] {
        assert_eq!(allows(&grants, Method::GET, url), expected, "{url}");
    }
}

#[test]
fn a_path_covers_whole_segments_and_nothing_that_a_server_may_read_as_climbing() {
    let grants = granting(&["api.test/v1", "api.test/files/"]);
    let passing =
        "/v1 /v1/ /v1/a?b=/.. /v1/a%2Fb /v2/../v1/a /files/a /v1/a..b /v1/.well-known /v1/100%25";
    let refused = "/ /v10 /V1 /files /v1/../v2 /v1/%2e%2e/v2 /v1/..%2Fv2 /v1/%2E.%5cv2 /v1/..;/v2
        /v1/%252e%252e/v2 /v1/%25252e /v1/%%32%65%%32%65/v2 /v1/%u002e%u002e/v2 /v1\\..\\v2 //v1 /v1%2fa";
    for (paths, expected) in [(passing, true), (refused, false)] {
        for path in paths.split_whitespace() {
            let url = format!("https://api.test{path}");
            assert_eq!(allows(&grants, Method::GET, &url), expected, "{path}");
        }
    }
}

#[test]
fn a_range_covers_its_addresses_however_they_are_spelt_and_no_name() {
    let grants = granting(&["get 10.1.0.0/16:80", "fd00::/8"]);
    for (method, url, expected) in [
        (Method::GET, "http://10.1.255.255/", true),
        (Method::GET, "http://0xa010001/", true),
        (Method::PUT, "http://[fdff::1]:9/", true),
        (Method::PUT, "http://10.1.0.1/", false),
        (Method::GET, "http://10.2.0.0/", false),
        (Method::GET, "http://10.1.0.1:81/", false),
        (Method::GET, "http://[fe00::1]/", false),
        (Method::GET, "http://10.1.0.1.test/", false),
    ] {
        assert_eq!(allows(&grants, method, url), expected, "{url}");
    }
}
