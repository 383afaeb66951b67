//! The key-value store in PostgreSQL, held against the one in SQLite.

use std::time::Duration;

use airsl_wasm::KvGrant;
use airsl_wasm::kv::{SqliteStore, Store, StoreError};
use airsl_wasm::service::PostgresStore;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::cluster::Cluster;
use crate::support::Scratch;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_answers_as_the_sqlite_store_does() {
    let (cluster, scratch) = (Cluster::new(), Scratch::new());
    let postgres = PostgresStore::new(&cluster.url()).unwrap();
    let sqlite = SqliteStore::new(scratch.path("kv.db"));
    let mut random = StdRng::seed_from_u64(1);
    // It does not compress, and so is too long for an index entry.
    let long: String = (0..4000).map(|_| random.random_range('!'..='~')).collect();
    let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
    let keys = ["a", "ab", "a\0b", "B", "b%", "é", &long, &long_a, &long_b];
    let most = i64::MAX.to_string();
    let values: [&[u8]; 5] = [b"", b"7", most.as_bytes(), b"\xff\0", &[b'x'; 3000]];
    let grants = [
        KvGrant::new("one").with_quota(Some(12_000)),
        KvGrant::new("two"),
    ];
    let mut seen = String::new();
    for step in 0..600 {
        let (grant, kind) = (
            grants.choose(&mut random).unwrap(),
            random.random_range(0..8),
        );
        let [key, other_key] = [(); 2].map(|()| *keys.choose(&mut random).unwrap());
        let [value, other] = [(); 2].map(|()| values.get(random.random_range(0..7)).copied());
        let act = async |store: &dyn Store| match kind {
            0 => format!("{:?}", store.get(grant, key).await),
            1 => format!("{:?}", store.set(grant, key, value.unwrap_or(b"1")).await),
            2 => format!(
                "{:?}",
                store
                    .set_expiring(grant, key, value.unwrap_or(b"1"), HOUR)
                    .await
            ),
            3 => format!("{:?}", store.delete(grant, key).await),
            4 => format!("{:?}", store.increment(grant, key, 1).await),
            5 => format!(
                "{:?}",
                store.compare_and_set(grant, key, other, value, None).await
            ),
            6 => format!("{:?}", store.keys(grant, key, "", 2).await),
            _ => format!("{:?}", store.keys(grant, "", other_key, 3).await),
        };
        let answer = act(&postgres).await;
        assert_eq!(answer, act(&sqlite).await, "step {step}, of kind {kind}");
        seen += &answer;
    }
    assert!(
        ["Quota", "Overflow", "NotAnInteger"]
            .iter()
            .all(|refusal| seen.contains(refusal))
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_expired_key_is_missing_and_frees_its_quota() {
    let cluster = Cluster::new();
    let store = PostgresStore::new(&cluster.url()).unwrap();
    let grant = KvGrant::new("n").with_quota(Some(20));
    store
        .set_expiring(&grant, "big", &[0; 12], HOUR)
        .await
        .unwrap();
    store
        .increment_expiring(&grant, "n", 1, HOUR)
        .await
        .unwrap();
    assert_eq!(store.increment(&grant, "n", 1).await, Ok(2));
    store.set_expiring(&grant, "k", b"", HOUR).await.unwrap();
    store.set(&grant, "k", b"").await.unwrap();
    assert_eq!(
        store.set(&grant, "new", &[0; 12]).await,
        Err(StoreError::Quota(20))
    );

    cluster.sql("UPDATE airsl_kv SET expires = expires - interval '61 minutes'");
    assert_eq!(store.get(&grant, "big").await, Ok(None));
    assert_eq!(store.keys(&grant, "", "", 9).await.unwrap(), ["k"]);
    assert_eq!(store.increment(&grant, "n", 5).await, Ok(5));
    store.set(&grant, "new", &[0; 12]).await.unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn processes_share_it_through_the_kv_flag() {
    let (cluster, scratch) = (Cluster::new(), Scratch::new());
    let flags = ["--kv", &cluster.url()];
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                scratch
                    .eval(&flags, "for i = 1, 20 do airsstack.kv.increment('n') end")
                    .ok()
            });
        }
    });
    let read = "print(airsstack.kv.get('n'))";
    assert_eq!(scratch.eval(&flags, read).ok(), "60\n");
    assert_eq!(
        scratch
            .eval(&[&flags[..], &["--deterministic"]].concat(), read)
            .ok(),
        "60\n"
    );
    scratch.write(
        "kv_test.lua",
        "return { shared = function() assert(airsstack.kv.get('n') == '60') end }",
    );
    scratch.run(&[&["test"], &flags[..]].concat()).ok();
    assert!(
        scratch
            .run_with_stdin(&[&["repl"], &flags[..]].concat(), read)
            .ok()
            .contains("60")
    );

    let manifest = "[extension]\nname = 'e'\nversion = '1'\nentry = 'main.lua'\napi = 1\n[capabilities]\nkv = true";
    scratch.write("e/extension.toml", manifest);
    scratch.write(
        "e/main.lua",
        "airsstack.ext.on('go', function() return airsstack.kv.increment('n') end)",
    );
    assert_eq!(
        scratch
            .run(&[&["ext", "fire", "e", "go"], &flags[..]].concat())
            .ok(),
        "1\n"
    );
    assert!(!scratch.path("postgres:").exists());

    let refused = scratch.eval(
        &[
            "--kv",
            &format!(
                "{}?hunter=2",
                cluster.url().replace("airsl@", "airsl:secret@")
            ),
        ],
        "",
    );
    assert!(!refused.fails(2, &["hunter"]).stderr.contains("secret"));
}
