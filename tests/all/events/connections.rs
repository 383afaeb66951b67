//! Reaching a NATS server, and what may be found on it.

use airsl_wasm::events::{ErrorKind, Event, Store};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::rig::{Rig, TRIVIAL};
use crate::support::{Scratch, repository};

#[test]
fn a_bad_url_is_refused_without_repeating_its_password() {
    for (url, words) in [
        ("http://u:hunter2@127.0.0.1", "not http://"),
        ("nats://u:hunter2@127.0.0.1,", "the store's URL"),
        (
            "nats://u:hunter2@127.0.0.1/a,nats://127.0.0.1/b",
            "two different names",
        ),
        (
            "nats://127.0.0.1?password=hunter2",
            "creds, ca, cert, key and replicas",
        ),
        ("nats://u:hunter2@127.0.0.1?replicas=0", "from 1 to 5"),
        ("tls://u:hunter2@127.0.0.1?cert=c.pem", "go together"),
        (
            "tls://u:hunter2@127.0.0.1?ca=missing.pem",
            "`ca` file missing.pem",
        ),
        (
            "nats://127.0.0.1?creds=missing.creds",
            "`creds` file missing.creds",
        ),
    ] {
        let error = Store::open(url).unwrap_err().to_string();
        assert!(
            error.contains(words) && !error.contains("hunter2"),
            "{url}: {error}"
        );
    }
}

/// Writes `NAME.pem` for a new authority, and `NAME-leaf.pem` and `.key` for 127.0.0.1.
fn certify(files: &Scratch, name: &str) {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let (key, leaf) = (
        KeyPair::generate().unwrap(),
        CertificateParams::new(["127.0.0.1".into()]),
    );
    files.write(&format!("{name}.pem"), authority.pem());
    let leaf = leaf.unwrap().signed_by(&key, &authority).unwrap();
    files.write(&format!("{name}-leaf.pem"), leaf.pem());
    files.write(&format!("{name}-leaf.key"), key.serialize_pem());
}

#[test]
#[ignore = "needs nats-server"]
fn tls_checks_the_nats_server_and_never_falls_back() {
    let files = Scratch::new();
    certify(&files, "ours");
    certify(&files, "other");
    let at = files.root.display();
    let rig = Rig::nats_with(&format!(
        "tls {{ cert_file: '{at}/ours-leaf.pem', key_file: '{at}/ours-leaf.key', ca_file: '{at}/ours.pem', verify: true, timeout: 30 }}
         authorization {{ user: u, password: 'p,w@', timeout: 30 }}"
    ));
    let open = |rig: &Rig, password: &str, authority: &str| {
        let (server, leaf) = (&rig.servers[0].address, format!("{at}/ours-leaf"));
        Store::open(format!(
            "tls://u:{password}@{server}/a?ca={at}/{authority}.pem&cert={leaf}.pem&key={leaf}.key"
        ))
    };
    let store = open(&rig, "p,w%40", "ours").unwrap();
    assert_eq!(store.publish(&Event::new("/a")).unwrap().sequence, 1);
    for (rig, password, authority, words) in [
        (&rig, "wrong", "ours", "authorization"),
        (&rig, "p,w%40", "other", "certificate"),
        (&Rig::nats(), "p,w%40", "ours", "does not offer it"),
    ] {
        let error = open(rig, password, authority).unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}

/// The keys of NATS: Ed25519, in base 32 with a kind before and a checksum after.
mod nkeys {
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;
    use ring::signature::{Ed25519KeyPair, KeyPair};

    use super::*;

    pub const OPERATOR: u8 = 14;
    pub const ACCOUNT: u8 = 0;
    pub const USER: u8 = 20;

    fn text(bytes: &[u8]) -> String {
        let shift = |sum: u16, _| (sum << 1) ^ if sum >> 15 == 1 { 0x1021 } else { 0 };
        let add = |sum: u16, byte: &u8| (0..8).fold(sum ^ (u16::from(*byte) << 8), shift);
        let bytes = [bytes, &bytes.iter().fold(0, add).to_le_bytes()].concat();
        let bit = |at: usize| {
            bytes
                .get(at / 8)
                .map_or(0, |byte| usize::from(byte >> (7 - at % 8)) & 1)
        };
        let digit = |at| (at..at + 5).fold(0, |digit, at| digit * 2 + bit(at));
        let letter = |at| char::from(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[digit(at)]);
        (0..bytes.len() * 8).step_by(5).map(letter).collect()
    }

    pub struct Key {
        pair: Ed25519KeyPair,
        pub public: String,
        pub seed: String,
    }

    impl Key {
        pub fn new(kind: u8) -> Self {
            let seed: [u8; 32] = rand::random();
            let pair = Ed25519KeyPair::from_seed_unchecked(&seed).unwrap();
            Self {
                public: text(&[&[kind << 3], pair.public_key().as_ref()].concat()),
                seed: text(&[&[(18 << 3) | (kind >> 2), kind << 6], &seed[..]].concat()),
                pair,
            }
        }

        /// A JWT about `subject`.
        pub fn vouch(&self, subject: &Self, nats: Value) -> String {
            let parts = [
                json!({ "typ": "JWT", "alg": "ed25519-nkey" }),
                json!({ "iss": self.public, "sub": subject.public, "iat": 1, "nats": nats }),
            ];
            let signed = parts
                .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
                .join(".");
            format!(
                "{signed}.{}",
                URL_SAFE_NO_PAD.encode(self.pair.sign(signed.as_bytes()))
            )
        }
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_credentials_file_logs_in_to_nats() {
    use nkeys::{ACCOUNT, Key, OPERATOR, USER};
    let [operator, system, account, user] = [OPERATOR, ACCOUNT, ACCOUNT, USER].map(Key::new);
    let limits = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1, "mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1 });
    let rig = Rig::nats_with(&format!(
        "operator: '{}'\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {1}: '{}', {}: '{}' }}",
        operator.vouch(&operator, json!({ "type": "operator", "version": 2 })),
        system.public,
        operator.vouch(&system, json!({ "type": "account", "version": 2 })),
        account.public,
        operator.vouch(
            &account,
            json!({ "type": "account", "version": 2, "limits": limits })
        ),
    ));
    let claims = json!({ "type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1 });
    let text = format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        account.vouch(&user, claims),
        user.seed
    );
    let refusal = Store::open(&rig.location).unwrap_err();
    assert!(refusal.message.contains("authorization"), "{refusal}");
    for (sequence, text) in [
        (1, text.clone()),
        (2, format!("\u{feff}{}", text.replace('\n', "\r\n"))),
    ] {
        let file = rig.files.write("user.creds", text);
        let store = Store::open(format!("{}?creds={}", rig.location, file.display())).unwrap();
        assert_eq!(store.publish(&Event::new("/a")).unwrap().sequence, sequence);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_foreign_nats_message_is_set_aside_with_a_warning() {
    let rig = Rig::nats();
    let (store, server) = (
        rig.agent("a", TRIVIAL).route_all_to("a").store(),
        &rig.servers[0],
    );
    server.request("airsl.log.anything", "hello");
    // The queue of the agent `a`.
    server.request("airsl.jobs.YQ", "there");
    store.publish(&Event::new("/a")).unwrap();
    assert_eq!(store.read(1, 10).unwrap().len(), 1);
    let warnings = [
        "on airsl.log.anything is not an event",
        "on airsl.jobs.YQ is not an event",
    ];
    rig.events(&["serve", "--until-idle"]).fails(0, &warnings);
    assert_eq!(
        rig.events(&["serve", "--until-idle"]).fails(0, &[]).stderr,
        ""
    );
    let summary = store.summary().unwrap();
    assert_eq!((summary.records, summary.acked), (1, 1));
    assert_eq!(json!(summary.backlog), json!({ "@set-aside": 2 }));
}

#[test]
#[ignore = "needs nats-server"]
fn a_released_nats_store_keeps_its_history_and_delivers_what_was_waiting() {
    let rig = Rig::nats();
    let server = &rig.servers[0];
    rig.files
        .copy_from(&repository("tests/released/ad6c434/orders"));
    let stored = std::fs::read(repository("tests/nats/ad6c434.json")).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    for stream in serde_json::from_slice::<Vec<Value>>(&stored).unwrap() {
        let name = text(&stream["config"]["name"]);
        server.request(
            &format!("$JS.API.STREAM.CREATE.{name}"),
            stream["config"].to_string(),
        );
        for message in stream["messages"].as_array().unwrap() {
            server.request(
                &text(&message["subject"]),
                STANDARD.decode(text(&message["data"])).unwrap(),
            );
        }
        for consumer in stream["consumers"].as_array().unwrap() {
            let subject = format!(
                "$JS.API.CONSUMER.DURABLE.CREATE.{name}.{}",
                text(&consumer["durable_name"])
            );
            server.request(
                &subject,
                json!({ "stream_name": name, "config": consumer }).to_string(),
            );
        }
    }
    let log_config = || server.request("$JS.API.STREAM.INFO.airsl_log", "")["config"].take();
    assert!(
        rig.events(&["inspect"])
            .ok()
            .contains("lost /nowhere (open")
    );
    assert!(
        rig.events(&["logs", "handled"])
            .ok()
            .contains("card service")
    );
    assert_eq!(log_config()["description"], "airsl-wasm events, format 1");

    rig.events(&["serve", "--until-idle"]).ok();
    assert!(
        rig.events(&["logs", "waiting"])
            .ok()
            .contains("inventory: handled")
    );
    assert!(
        rig.events(&["logs", "retried:replay-1"])
            .ok()
            .contains("billing: handled")
    );
    let mut config = log_config();
    assert_eq!(config["description"], "airsl-wasm events, format 2");

    config["description"] = "airsl-wasm events, format 3".into();
    server.request("$JS.API.STREAM.UPDATE.airsl_log", config.to_string());
    assert_eq!(
        Store::open(&rig.location).unwrap_err().kind,
        ErrorKind::Unsupported
    );
}
