//! What a manifest may say, and what it is given.

use std::time::Duration;

use airsl_wasm::{
    Ceiling, ChildEnvironment, ExtensionHost, GrantSet, KvGrant, LanguageSurface, Negotiation,
    Policy, PolicyError, SecretHeader, Verdict,
};

use super::write_extension;
use crate::support::Scratch;

fn negotiate(ceiling: Policy, manifest: &str) -> Result<Negotiation, PolicyError> {
    let scratch = Scratch::new();
    let host = ExtensionHost::new(Ceiling::new(ceiling).unwrap());
    Ok(host
        .inspect(write_extension(&scratch, "e", manifest, ""))?
        .1)
}

fn verdicts(negotiation: &Negotiation) -> Vec<(&str, Verdict)> {
    negotiation
        .requests()
        .iter()
        .map(|request| (request.target.as_str(), request.verdict))
        .collect()
}

#[test]
fn a_ceiling_may_be_full_but_is_never_unrestricted() {
    assert!(Ceiling::new(Policy::confined().with_language(LanguageSurface::Full)).is_ok());
    assert!(Ceiling::new(Policy::confined().with_grants(GrantSet::unrestricted())).is_err());
}

#[test]
fn manifests_keep_airsls_stricter_rules_and_name_the_line() {
    let cases = [
        ("[limits]\nmemory = '8 MiB'", "limits.memory"),
        ("[limits]\nmemory = 'none'", "limits.memory"),
        ("[limits]\nmemory = 4096", "limits.memory"),
        ("[limits]\nmemory = '0k'", "limits.memory"),
        ("[limits]\ninstructions = '100'", "limits.instructions"),
        ("[limits]\ntimeuot = '1s'", "did you mean `timeout`?"),
        ("[capabilities]\nhtp.hosts = []", "did you mean `http`?"),
        ("[capabilities]\nfs = true", "capabilities.fs"),
        ("[capabilities]\nBad-Name = true", "not a valid module name"),
        ("[capabilities]\nkv.file = '/a'", "the host chooses it"),
        (
            "[capabilities]\nkv.namespace = 'other'",
            "the host chooses it",
        ),
        (
            "[capabilities]\nhttp.secrets = [{ host = 'a.test', header = 'h', variable = 'V' }]",
            "only a policy file",
        ),
        (
            "[capabilities.optional]\nfs.read = ['$NOPE']",
            "manifest refers to `$NOPE`",
        ),
        (
            "[capabilities.optional]\nfs.raed = []",
            "did you mean `read`?",
        ),
        (
            "[capabilities.optional]\noptional.json = true",
            "must be `true`",
        ),
    ];
    for (manifest, fragment) in cases {
        let error = negotiate(Policy::confined(), manifest).unwrap_err();
        assert!(
            error.to_string().contains(fragment) && error.line() == Some(7),
            "{manifest}: {error}"
        );
    }
}

#[test]
fn a_manifest_cannot_make_itself_unrestricted() {
    let negotiation = negotiate(Policy::confined(), "[capabilities]\nunrestricted = true").unwrap();
    assert_eq!(verdicts(&negotiation), [("unrestricted", Verdict::Denied)]);
    assert_eq!(negotiation.policy(), &Policy::confined());
}

#[test]
fn a_wider_root_is_not_trimmed_names_are_not_expanded_and_duplicates_are_dropped() {
    let ceiling = Policy::confined().with_grants(
        GrantSet::none()
            .allow_read("/no/data")
            .allow_env("$A")
            .allow_env("B"),
    );
    let manifest = "[capabilities]\nenv.read = ['$A']\n[capabilities.optional]\nfs.read = ['/no']\nenv.read = ['$A']";
    let negotiation = negotiate(ceiling, manifest).unwrap();
    assert_eq!(
        verdicts(&negotiation),
        [("$A", Verdict::Granted), ("/no", Verdict::Reduced)]
    );
    assert_eq!(
        (
            negotiation.policy().grants().to_string(),
            negotiation.denial()
        ),
        ("env $A".into(), None)
    );
}

#[test]
fn each_limit_is_the_lower_of_request_and_ceiling() {
    let ceiling = Policy::confined()
        .limits()
        .with_timeout(Some(Duration::from_secs(5)))
        .with_output(Some(100));
    let manifest =
        "[limits]\nmemory = '1g'\nfuel = 'none'\ntimeout = '2s'\noutput = '1KiB'\ndisk = 0";
    let negotiation = negotiate(Policy::confined().with_limits(ceiling), manifest).unwrap();
    let expected = ceiling
        .with_fuel(Some(20_000_000_000))
        .with_timeout(Some(Duration::from_secs(2)))
        .with_disk(Some(0));
    assert_eq!(negotiation.policy().limits(), expected);
}

#[test]
fn storage_is_a_namespace_of_its_own_under_the_ceilings() {
    let kv = KvGrant::new("acme")
        .in_file("/no/kv.db")
        .with_quota(Some(2048));
    let ceiling = Policy::confined().with_grants(GrantSet::none().allow_kv(kv));
    let granted = |manifest| {
        negotiate(ceiling.clone(), manifest)
            .unwrap()
            .policy()
            .grants()
            .kv()
            .cloned()
    };
    let own = |quota| {
        Some(
            KvGrant::new("acme/e")
                .in_file("/no/kv.db")
                .with_quota(Some(quota)),
        )
    };
    assert_eq!(granted(""), None);
    assert_eq!(granted("[capabilities]\nkv = true"), own(2048));
    assert_eq!(granted("[capabilities]\nkv.quota = '1k'"), own(1024));
    assert_eq!(granted("[capabilities]\nkv.quota = 'none'"), own(2048));
    let denial = negotiate(Policy::confined(), "[capabilities]\nkv = true")
        .unwrap()
        .denial();
    assert!(denial.unwrap().contains("no key-value store"));
}

#[test]
fn hosts_are_negotiated_and_the_ceilings_secrets_come_along() {
    let secret = SecretHeader::new("one.a.test".parse().unwrap(), "X-Key", "KEY");
    let grants = GrantSet::none()
        .allow_net("*.a.test".parse().unwrap())
        .allow_secret_header(secret.clone());
    let manifest = "[capabilities]\nhttp.hosts = ['one.a.test:443', 'b.test']";
    let negotiation = negotiate(Policy::confined().with_grants(grants), manifest).unwrap();
    assert_eq!(
        verdicts(&negotiation),
        [
            ("b.test", Verdict::Denied),
            ("one.a.test:443", Verdict::Granted)
        ]
    );
    assert_eq!(
        Vec::from_iter(negotiation.policy().grants().secret_headers()),
        [&secret]
    );
}

#[test]
fn a_manifest_can_narrow_what_children_get_but_not_widen_it() {
    let narrowed = negotiate(
        Policy::confined(),
        "[capabilities]\nproc.child_env = 'granted'",
    )
    .unwrap();
    assert_eq!(
        narrowed.policy().child_environment(),
        ChildEnvironment::Granted
    );
    let widened = negotiate(
        narrowed.policy().clone(),
        "[capabilities]\nproc.child_env = 'inherit'",
    )
    .unwrap();
    assert_eq!(verdicts(&widened), [("inherit", Verdict::Denied)]);
    assert_eq!(
        widened.policy().child_environment(),
        ChildEnvironment::Granted
    );
}
