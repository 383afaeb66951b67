//! Expiry, compare-and-set and paged listing.

use std::sync::Arc;

use airsl_wasm::kv::{Store, StoreError};
use airsl_wasm::{Engine, GrantSet, KvGrant, Policy, Script};
use rusqlite::Connection;

use crate::support::Scratch;
use crate::support::scripts::{audited, printed, raises};

const STORE: [&str; 2] = ["--kv", "state.db"];

/// Moves every expiry closer, so that no test depends on how fast it runs.
fn let_pass(scratch: &Scratch, seconds: i64) {
    let store = Connection::open(scratch.path("state.db")).unwrap();
    store
        .execute(
            "UPDATE expiries SET unix_ms = unix_ms - ? * 1000",
            [seconds],
        )
        .unwrap();
}

#[test]
fn an_expired_key_is_missing_to_every_function() {
    for (expression, expected) in [
        ("kv.get('k')", "nil"),
        ("#kv.list()", "0"),
        ("#kv.list('', {})", "0"),
        ("kv.delete('k')", "false"),
        ("kv.increment('k')", "1"),
        ("kv.compare_and_set('k', '5', '6')", "false"),
        ("kv.compare_and_set('k', nil, '6')", "true"),
    ] {
        let code =
            format!("kv.set('k', 5, {{ ttl = 0.001 }}) time.sleep(0.01) print({expression})");
        assert_eq!(
            printed(&Scratch::new(), &STORE, &code),
            expected,
            "{expression}"
        );
    }
}

#[test]
fn set_replaces_an_expiry_and_increment_keeps_one() {
    let scratch = Scratch::new();
    let code = "local short, long = { ttl = 1000 }, { ttl = 3000 }
        kv.set('cleared', 1, short) kv.set('cleared', 2)
        kv.set('extended', 1, short) kv.compare_and_set('extended', 1, 2, long)
        kv.set('unmatched', 1, short) kv.compare_and_set('unmatched', 0, 2, long)
        kv.increment('window', 1, short) kv.increment('window') kv.increment('window', 1, long)
        kv.increment('lasting') kv.increment('lasting', 1, short)
        kv.set('remade', 1, short) kv.delete('remade') kv.increment('remade')
        print(#kv.list(), kv.get('window'))";
    assert_eq!(printed(&scratch, &STORE, code), "6\t3");
    let listing = || printed(&scratch, &STORE, "print(table.concat(kv.list(), ' '))");
    let_pass(&scratch, 2000);
    assert_eq!(listing(), "cleared extended lasting remade");
    let_pass(&scratch, 2000);
    assert_eq!(listing(), "cleared lasting remade");
}

#[test]
fn an_expired_key_frees_its_quota() {
    let scratch = Scratch::new();
    printed(
        &scratch,
        &STORE,
        "kv.set('old', ('x'):rep(10 << 20), { ttl = 1000 })",
    );
    let write = "kv.compare_and_set('new', nil, ('x'):rep(10 << 20))";
    raises(&scratch, &STORE, &[(write, "exceed the quota")]);
    let_pass(&scratch, 1000);
    assert_eq!(
        printed(&scratch, &STORE, &format!("print({write})")),
        "true"
    );
}

#[test]
fn compare_and_set_tells_empty_from_missing_and_can_delete() {
    let code = "local swap = kv.compare_and_set
        print(swap('k', '', 'a'), swap('k', nil, ''), swap('k', nil, 'a'), swap('k', '', '\\255'), swap('k', '\\255', nil), kv.get('k'))";
    assert_eq!(
        printed(&Scratch::new(), &STORE, code),
        "false\ttrue\tfalse\ttrue\ttrue\tnil"
    );
}

#[test]
fn processes_that_compare_and_set_at_once_lose_no_update() {
    let scratch = Scratch::new();
    let code = "for _ = 1, 20 do repeat local old = kv.get('n') until kv.compare_and_set('n', old, (old or 0) + 1) end";
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| printed(&scratch, &STORE, code));
        }
    });
    assert_eq!(printed(&scratch, &STORE, "print(kv.get('n'))"), "60");
}

#[test]
fn pages_give_each_key_once_and_say_when_they_end() {
    let code = "for key in ('a p1 p2 p3 p4 q'):gmatch('%S+') do kv.set(key, '') end
        for limit = 2, 3 do
          local keys, after
          repeat
            keys, after = kv.list('p', { limit = limit, after = after })
            print(table.concat(keys, ' '), after)
          until not after
        end";
    assert_eq!(
        printed(&Scratch::new(), &STORE, code),
        "p1 p2\tp2\np3 p4\tnil\np1 p2 p3\tp3\np4\tnil"
    );
}

#[test]
fn bad_options_are_named_and_each_form_needs_the_grant() {
    let scratch = Scratch::new();
    raises(
        &scratch,
        &STORE,
        &[
            (
                "kv.set('k', 1, { ttl = 0 })",
                "`ttl` must be a number of seconds above 0",
            ),
            (
                "kv.increment('k', 1, { ttl = math.huge })",
                "at most 100 years",
            ),
            (
                "kv.set('k', 1, { expires = 5 })",
                "unknown option `expires`",
            ),
            ("kv.compare_and_set('k', {}, 1)", "bad argument"),
            (
                "kv.list('', { limit = 0 })",
                "`limit` must be from 1 to 1000",
            ),
            (
                "kv.list('', { limit = 1001 })",
                "`limit` must be from 1 to 1000",
            ),
        ],
    );
    let calls = [
        "kv.set('k', 1, { ttl = 1 })",
        "kv.increment('k', 1, { ttl = 1 })",
        "kv.compare_and_set('k')",
        "kv.list('k', {})",
    ];
    raises(
        &scratch,
        &["--audit", "audit.jsonl"],
        &calls.map(|call| (call, "denied")),
    );
    assert_eq!(
        audited(&scratch),
        ["set", "increment", "compare_and_set", "list"].map(|name| format!("kv.{name} k false"))
    );
}

#[test]
fn a_store_of_version_1_is_migrated_with_its_values_and_totals() {
    let scratch = Scratch::new();
    let version_1 = "PRAGMA journal_mode = WAL; PRAGMA application_id = 0x41494b56; PRAGMA user_version = 1;
        CREATE TABLE entries (namespace TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (namespace, key)) STRICT;
        CREATE TABLE namespaces (namespace TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;
        INSERT INTO entries VALUES ('default', 'a', x'00ff'), ('default', 'n', x'3431');
        INSERT INTO namespaces VALUES ('default', 6)";
    let open = || Connection::open(scratch.path("state.db")).unwrap();
    open().execute_batch(version_1).unwrap();
    let code = "kv.set('b', 'x', { ttl = 1000 }) print(hash.hex(kv.get('a')), kv.increment('n'), #kv.list())";
    assert_eq!(printed(&scratch, &STORE, code), "00ff\t42\t3");
    let query = "SELECT user_version, bytes FROM pragma_user_version, namespaces";
    let marks: (i64, i64) = open().query_row(query, [], |row| row.try_into()).unwrap();
    assert_eq!(marks, (2, 8));
}

/// Has only the methods that a store must have, and holds three keys that never change.
struct Fixed;

#[async_trait::async_trait]
impl Store for Fixed {
    async fn get(&self, _: &KvGrant, _: &str) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(None)
    }

    async fn set(&self, _: &KvGrant, _: &str, _: &[u8]) -> Result<(), StoreError> {
        Err(StoreError::Quota(0))
    }

    async fn delete(&self, _: &KvGrant, _: &str) -> Result<bool, StoreError> {
        Ok(false)
    }

    async fn keys(
        &self,
        _: &KvGrant,
        _: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<String>, StoreError> {
        let keys = ["a", "b", "c"].into_iter().filter(|&key| key > after);
        Ok(keys.take(most).map(Into::into).collect())
    }

    async fn increment(&self, _: &KvGrant, _: &str, _: i64) -> Result<i64, StoreError> {
        Err(StoreError::Quota(0))
    }
}

#[test]
fn a_store_without_the_optional_methods_pages_and_says_what_it_lacks() {
    let policy = Policy::confined().with_grants(GrantSet::none().allow_kv(KvGrant::new("a")));
    let engine = Engine::builder()
        .policy(policy)
        .kv_store(Arc::new(Fixed))
        .build()
        .unwrap();
    let call = |call| {
        engine
            .eval_to::<Vec<String>>(&Script::from_source(format!("return airsstack.kv.{call}")))
            .result
    };
    assert_eq!(call("list('', { after = 'a', limit = 1 })").unwrap(), ["b"]);
    for (code, feature) in [
        ("set('k', 1, { ttl = 1 })", "expiry"),
        ("increment('k', 1, { ttl = 1 })", "expiry"),
        ("compare_and_set('k')", "compare-and-set"),
    ] {
        let message = call(code).unwrap_err().to_string();
        assert!(
            message.contains(&format!("does not support {feature}")),
            "{message}"
        );
    }
}
