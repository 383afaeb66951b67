//! Files that use `require("airsstack.test")`.

use super::{expect, places};
use crate::support::Scratch;

const START: &str = "local test = require('airsstack.test') ";

#[test]
fn what_a_test_expects_or_stands_in_for_is_no_mistake() {
    let request = "airsstack.http.request { url = 'https://a.test/' }";
    let cases = [
        (
            "test.raises(function() airsstack.fs.read 'f' end, { kind = 'denied' })",
            "",
        ),
        ("test.equal(airsstack.fs.read 'f', '')", "refused at 'f'"),
        (&format!("test.http {{}} {request}"), ""),
        (request, "http.request would be denied"),
        ("test.stub('ledger.note') airsstack.ledger.note(1)", ""),
        ("test.stub('airsstack.env.get') airsstack.env.get 'A'", ""),
        ("test.stub(airsstack.fs, 'read') airsstack.fs.read 'f'", ""),
        (
            "test.stub('fs.read') airsstack.fs.raed 'f'",
            "did you mean `read`?",
        ),
        (
            "test.stub('fs.read') airsstack.fs.list 'f'",
            "fs.list would be denied",
        ),
        (
            "test.equals(1, 1)",
            "has no `equals`; did you mean `equal`?",
        ),
        (
            "function test.own() end test.own() test.within_fuel(1, print)",
            "",
        ),
        ("airsstack.test.equal(1, 1)", "`airsstack` has no `test`"),
    ];
    let cases = cases.map(|(code, said)| (format!("{START}{code}"), said));
    let cases = Vec::from_iter(cases.iter().map(|(code, said)| (&**code, *said)));
    expect(&Scratch::new(), &[], &cases);
}

#[test]
fn the_library_can_be_required_under_every_preset() {
    for preset in ["sealed", "pure", "confined", "standard", "trusted"] {
        let code = format!("{START} test.equal(1, 1)");
        expect(&Scratch::new(), &["--policy", preset], &[(&code, "")]);
    }
}

#[test]
fn a_stand_in_hides_nothing_in_the_code_under_test() {
    let scratch = Scratch::new();
    scratch.write("helper.lua", format!("{START} test.stub('env.get')"));
    scratch.write(
        "a_test.lua",
        "require 'helper' require 'shop' airsstack.env.get 'A'",
    );
    scratch.write("shop.lua", "airsstack.env.get 'A'");
    assert_eq!(places(&scratch, &[]), ["./shop.lua:1 refused"]);
}
