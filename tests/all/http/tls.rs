//! HTTPS, against a server on loopback whose certificate a local authority has signed.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Ran, Scratch, finish};

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Requests a page from a server that is certified for `name`, with `trusted` in the file that `variable` names.
fn request(
    name: &str,
    signer: &CertifiedIssuer<KeyPair>,
    (variable, trusted): (&str, &str),
) -> Ran {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([name.into()])
        .unwrap()
        .signed_by(&key, signer)
        .unwrap();
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        )
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let session = ServerConnection::new(config.into()).unwrap();
        let mut stream = StreamOwned::new(session, listener.accept().unwrap().0);
        let mut head = BufReader::new(&mut stream).lines().map_while(Result::ok);
        // A client that refuses the certificate sends no request.
        if head.any(|line| line.is_empty()) {
            stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\nsecure")
                .unwrap();
        }
    });

    let scratch = Scratch::new();
    let code = format!("print(airsstack.http.request{{ url = 'https://{address}/' }}.body)");
    let mut command = scratch.command(&["run", &format!("--allow-net={address}"), "-e", &code]);
    command.env(variable, scratch.write("trusted.pem", trusted));
    finish(command.env_remove("SSL_CERT_DIR"), b"")
}

#[test]
fn a_request_succeeds_only_with_a_trusted_certificate_for_that_host() {
    let (ours, other) = (authority("ours"), authority("other"));
    let pem = ours.pem();
    for trust in [("SSL_CERT_FILE", &*pem), ("AIRSL_CA_FILE", &pem)] {
        assert_eq!(request("127.0.0.1", &ours, trust).ok(), "secure\n");
        request("127.0.0.1", &other, trust).fails(1, &["UnknownIssuer"]);
        request("elsewhere.test", &ours, trust).fails(1, &["not valid for name"]);
    }
}

#[test]
fn a_file_of_authorities_is_read_as_editors_save_it() {
    let ours = authority("ours");
    let saved = format!("\u{feff}{}", ours.pem().replace('\n', "\r\n"));
    assert_eq!(
        request("127.0.0.1", &ours, ("AIRSL_CA_FILE", &saved)).ok(),
        "secure\n"
    );
    request("127.0.0.1", &ours, ("AIRSL_CA_FILE", "words")).fails(1, &["holds no PEM certificate"]);
}

#[test]
fn making_a_client_installs_no_provider_for_the_process() {
    let client = airsl_wasm::agents::ChatCompletions::new("http://127.0.0.1:1/v1", "model");
    assert!(client.is_ok() && CryptoProvider::get_default().is_none());
}
