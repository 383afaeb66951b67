//! Tokens, and what no tenant may reach or learn.

use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::Arc;

use serde_json::json;

use super::rig::{Answer, Rig};

on_each_store!(a_token_works_for_its_tenant_until_it_is_revoked);

#[test]
fn every_documented_route_but_the_probes_needs_a_token() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let acme = server.tenant("acme").at("");
    let document = acme.get("/openapi.json").ok();
    let unknown = format!("airsl_{}", "0".repeat(64));
    let (mut open, mut operator_only) = (Vec::new(), Vec::new());
    for (template, methods) in document["paths"].as_object().unwrap() {
        let path = template.replace("{tenant}", "acme").replace(['{', '}'], "");
        for (method, operation) in methods.as_object().unwrap() {
            let status = |token: &str, path: &str| {
                acme.with_token(token)
                    .send(&method.to_uppercase(), path, "")
                    .answer()
            };
            if [status("", &path), status(&unknown, &path)]
                .iter()
                .any(|answer| answer.status != 401)
            {
                open.push(template.as_str());
            } else if status(&acme.token, &path).status == 403 {
                operator_only.push(operation["operationId"].as_str().unwrap());
            }
            if path.contains("acme") {
                let [other, nobody] = ["globex", "nobody"]
                    .map(|name| status(&acme.token, &path.replace("acme", name)));
                assert_eq!(
                    (other.status, nobody.status, other.json),
                    (403, 403, nobody.json)
                );
            }
        }
    }
    operator_only.sort_unstable();
    assert_eq!(open, ["/healthz", "/readyz"]);
    assert_eq!(
        operator_only,
        [
            "create_token",
            "list_tokens",
            "metrics",
            "refill",
            "revoke_token"
        ]
    );
    acme.with_token("")
        .get("/nothing")
        .fails(401, "unauthorized");
    acme.with_token("").get("/readyz").ok();
    server.of("nobody").run("").fails(404, "not_found");
}

fn a_token_works_for_its_tenant_until_it_is_revoked(rig: Rig) {
    let server = rig.start();
    let operator = server.of("acme");
    let made = operator.post("/tokens", json!({ "label": "shop" })).ok();
    let acme = operator.with_token(made["token"].as_str().unwrap());
    acme.run("").ok();
    let listed = json!([{ "id": made["id"], "label": "shop", "created": made["created"] }]);
    assert_eq!(operator.get("/tokens").ok()["tokens"], listed);
    let path = format!("/tokens/{}", made["id"].as_str().unwrap());
    server.of("globex").delete(&path).fails(404, "not_found");
    operator.delete(&path).ok();
    acme.run("").fails(401, "unauthorized");
}

#[test]
fn secrets_are_kept_private_and_hashed() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let token = server.tenant("acme").token;
    for name in ["operator.token", "service.db", "service.db-wal"] {
        let file = rig.files.path(name);
        assert_eq!(
            file.metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{name}"
        );
        assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(&token));
    }
}

#[test]
fn a_token_file_is_read_as_editors_save_it() {
    let rig = Rig::sqlite();
    rig.files
        .write("operator.token", "\u{feff}my-secret\r\n\r\n");
    let server = rig.start();
    server.of("acme").with_token("my-secret").run("").ok();
}

#[test]
fn a_service_that_cannot_start_says_why() {
    let rig = Rig::sqlite();
    let start = |flags: &[&str]| rig.refuse(flags);
    start(&["--tls-cert", "no.pem", "--tls-key", "no.pem"]).fails(2, &["no.pem"]);
    rig.files.write("operator.token", "\n");
    start(&[]).fails(2, &["operator.token", "one token"]);
    rig.files.write("operator.token", "secret");
    let running = rig.start();
    start(&[]).fails(2, &["another service"]);
    drop(running);
    rig.database()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    start(&[]).fails(2, &["service.db", "99"]);
}

#[test]
fn no_grant_reaches_the_services_own_files() {
    let rig = Rig::sqlite();
    rig.files.write("base/shared.toml", "version = 1");
    rig.files.write("open.txt", "open");
    rig.policy("globex", "extends = '../base/shared.toml'");
    rig.policy(
        "acme",
        "[capabilities]\nfs = { read = ['..'], write = ['..'] }\nkv = {}",
    );
    rig.policy(
        "inside",
        "[capabilities]\nfs.write = ['data', 'new.toml', 'acme.toml']",
    );
    rig.files.write("tenants/data/keep", "");
    let server = rig.start_with(&["--audit", "audit.jsonl"]);
    let acme = server.tenant("acme");
    assert_eq!(
        acme.run("airsstack.kv.set('k', 'v') return airsstack.fs.read('open.txt')")
            .result(),
        "open"
    );
    for file in [
        "operator.token",
        "service.db",
        "service.db-wal",
        "service.db.kv",
        "service.db.lock",
        "audit.jsonl",
        "tenants/globex.toml",
        "tenants/new.toml",
        "base/shared.toml",
    ] {
        acme.run(&format!("airsstack.fs.read('{file}')"))
            .fails(422, "denied");
        acme.run(&format!("airsstack.fs.write('{file}', '')"))
            .fails(422, "denied");
    }
    acme.run("airsstack.fs.list('tenants')")
        .fails(422, "denied");
    let write = |file: &str| {
        server
            .of("inside")
            .run(&format!("airsstack.fs.write('tenants/{file}', '')"))
    };
    write("data/mine").ok();
    write("new.toml").fails(422, "denied");
    write("acme.toml").fails(422, "denied");
}

#[test]
fn a_policy_that_names_the_services_own_data_is_refused() {
    let rig = Rig::sqlite();
    rig.files.write("base.toml", "version = 1");
    rig.files.write("webhook", "key");
    rig.policy("globex", "extends = '../base.toml'");
    symlink("operator.token", rig.files.path("alias")).unwrap();
    let header =
        |source| format!("http.secrets = [{{ host = 'localhost', header = 'X-Key', {source} }}]");
    let refused = [
        "kv = { file = '../service.db.kv', namespace = 'acme' }",
        "kv.file = '../service.db'",
        "kv.file = '../service.db.lock'",
        "kv.file = '../base.toml'",
        "kv.file = '../recordings/kv'",
        "kv.file = 'new.TOML'",
        "env.read = ['PGPASSWORD']",
        "env.prefixes = ['PG']",
        "proc = { run = ['true'], child_env = 'inherit' }",
        "secrets.key.file = '../operator.token'",
        "secrets.key.file = '../alias'",
        "secrets.key.file = '../mcp.json'",
        "secrets.key.file = '/proc/self/environ'",
        "secrets.key.variable = 'PGPASSWORD'",
        &header("file = '../operator.token'"),
        &header("variable = 'PGPASSWORD'"),
    ];
    for (number, grant) in refused.iter().enumerate() {
        rig.policy(&format!("t{number}"), &format!("[capabilities]\n{grant}"));
    }
    rig.policy(
        "acme",
        "[capabilities]\nkv.file = 'acme.db'\nenv.prefixes = ['PGH']\nsecrets.key.file = '../webhook'",
    );
    rig.files.write(
        "mcp.json",
        r#"{"mcpServers": {"unused": {"command": "true"}}}"#,
    );
    let mut command = rig.command(&["--record-dir", "recordings", "--servers", "mcp.json"]);
    let server = rig.launch(command.env("PGPASSWORD", "made-up"));
    server.of("acme").run("airsstack.kv.set('k', 'v')").ok();
    let log = server.log();
    for (number, grant) in refused.iter().enumerate() {
        let tenant = format!("t{number}");
        let line = log
            .lines()
            .find(|line| line.contains(&format!("\"{tenant}\"")));
        let is_explained = line.is_some_and(|line| line.contains("the service's own"));
        assert!(is_explained, "{grant}: {line:?}");
        server.of(&tenant).run("").fails(503, "policy");
    }
}

#[test]
fn no_grant_reaches_the_services_own_port() {
    let rig = Rig::sqlite();
    rig.policy(
        "acme",
        "capabilities.http.hosts = ['127.0.0.1', 'localhost']",
    );
    let server = rig.start();
    let (_, port) = server.url.rsplit_once(':').unwrap();
    for host in ["127.0.0.1", "localhost"] {
        let request = format!(
            "return airsstack.http.request{{ url = 'http://{host}:{port}/healthz' }}.status"
        );
        server.of("acme").run(&request).fails(422, "denied");
    }
    // The same grant does reach another port.
    let latch = super::rig::Latch::new();
    let sent = server.of("acme").begin(&format!("return {}", latch.wait()));
    latch.hold().release();
    assert_eq!(sent.answer().result(), 200);
}

#[test]
fn a_tenant_learns_nothing_of_paths_outside_its_roots() {
    let rig = Rig::sqlite();
    rig.files.write("data/acme/mine.txt", "mine");
    rig.files.write("data/globex/secret-name.txt", "");
    rig.files.write("secret-place/file", "");
    symlink(
        "../globex/secret-name.txt",
        rig.files.path("data/acme/link"),
    )
    .unwrap();
    symlink("data", rig.files.path("alias")).unwrap();
    rig.policy(
        "acme",
        "[capabilities]\nfs.read = ['../alias/acme']\nkv.file = '../secret-place/file/kv.db'",
    );
    let server = rig.start();
    let acme = server.tenant("acme");
    assert_eq!(
        acme.run("return airsstack.fs.read('alias/acme/mine.txt')")
            .result(),
        "mine"
    );

    let root = rig.files.root.to_str().unwrap();
    let manifest = format!(
        "[extension]\nname = 'p'\nversion = '1'\nentry = 'main.lua'\napi = 1\n[capabilities]\nfs.read = ['{root}/data/acme/link']"
    );
    let caught = |call: &str| {
        acme.run(&format!(
            "return tostring(select(2, pcall(function() return {call} end)))"
        ))
    };
    for answer in [
        caught("airsstack.fs.read('data/acme/link')"),
        caught("airsstack.fs.read('nothing')"),
        caught("airsstack.fs.write('nothing', '')"),
        caught("airsstack.fs.tempfile()"),
        caught("airsstack.path.absolute('x')"),
        caught("airsstack.kv.get('k')"),
        acme.put(
            "p",
            json!({ "files": { "extension.toml": manifest, "main.lua": "" } }),
        ),
    ] {
        let text = answer
            .json
            .to_string()
            .replace(&format!("{root}/data/acme"), "");
        assert!(
            !text.contains("secret") && !text.contains("/tmp") && !text.contains(root),
            "{text}"
        );
    }
    // `globex` has a directory, and `absent` has none.
    for path in ["data/NAME/x", "data/NAME/../acme/mine.txt"] {
        let [present, absent] = ["globex", "absent"].map(|name| {
            let answer = acme.run(&format!(
                "airsstack.fs.read('{}')",
                path.replace("NAME", name)
            ));
            answer.fails(422, "denied").replace(name, "NAME")
        });
        assert_eq!(present, absent);
    }
}

#[test]
fn tls_is_turned_on_by_flags() {
    let rig = Rig::sqlite();
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    rig.files.write("cert.pem", made.cert.pem());
    rig.files.write("key.pem", made.signing_key.serialize_pem());
    let server = rig.start_with(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    assert!(server.url.starts_with("https://"));

    let mut roots = rustls::RootCertStore::empty();
    roots.add(made.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let config = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_root_certificates(roots)
    .with_no_client_auth();
    let session = rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
    let socket = server.operator.send_raw("").0;
    let mut stream = rustls::StreamOwned::new(session.unwrap(), socket);
    write!(
        stream,
        "{}\r\n",
        server.of("acme").head("GET", "/plugins", 0)
    )
    .unwrap();
    assert_eq!(Answer::read(stream).ok()["plugins"], json!([]));
}
