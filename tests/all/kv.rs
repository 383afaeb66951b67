//! `airsstack.kv`, and its stores.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::Arc;

use airsl_wasm::kv::{SqliteStore, Store};
use airsl_wasm::{Engine, GrantSet, KvGrant, Policy, Script};
use rusqlite::Connection;

use crate::support::Scratch;
use crate::support::scripts::{audited, printed, raises};

const STORE: [&str; 2] = ["--kv", "state.db"];

fn engine(store: &SqliteStore, grant: KvGrant) -> Engine {
    let policy = Policy::confined().with_grants(GrantSet::none().allow_kv(grant));
    Engine::builder()
        .policy(policy)
        .kv_store(Arc::new(store.clone()))
        .build()
        .unwrap()
}

fn value(engine: &Engine, expression: &str) -> Result<String, String> {
    let script = Script::from_source(format!(
        "local kv = airsstack.kv return tostring(({expression}))"
    ));
    engine
        .eval_to(&script)
        .result
        .map_err(|error| error.to_string())
}

#[test]
fn values_outlast_the_run_in_a_private_file() {
    let scratch = Scratch::new();
    let code = "kv.set('a', '\\0\\255') kv.set('empty', '') kv.set('gone', 'x') print(kv.increment('n'), kv.increment('n', -5))";
    assert_eq!(printed(&scratch, &STORE, code), "1\t-4");
    let code = "print(hash.hex(kv.get('a')), #kv.get('empty'), kv.get('n'), kv.delete('gone'), kv.delete('gone'), kv.get('gone'))";
    assert_eq!(
        printed(&scratch, &STORE, code),
        "00ff\t0\t-4\ttrue\tfalse\tnil"
    );
    assert_eq!(
        scratch
            .path("state.db")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn list_takes_its_prefix_literally_and_gives_byte_order() {
    let code = r"for _, key in ipairs{'a_b', 'aXb', 'A_c', 'a%', 'a_é', 'a_\0z', 'b', 'a_'} do kv.set(key, 1) end
        for _, prefix in ipairs{'a_', 'a%', 'c'} do print(json.encode(json.array(kv.list(prefix)))) end print(#kv.list())";
    assert_eq!(
        printed(&Scratch::new(), &STORE, code),
        "[\"a_\",\"a_\\u0000z\",\"a_b\",\"a_é\"]\n[\"a%\"]\n[]\n8"
    );
}

#[test]
fn a_long_list_is_whole_and_bounded_by_the_memory_limit() {
    let scratch = Scratch::new();
    printed(&scratch, &STORE, "kv.set('other', '')");
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
        INSERT INTO entries SELECT 'default', printf('k%0500d', i), x'' FROM n";
    Connection::open(scratch.path("state.db"))
        .unwrap()
        .execute(fill, [])
        .unwrap();
    let code = "local keys = kv.list('k') for i, key in ipairs(keys) do assert(tonumber(key:sub(2)) == i) end print(#keys)";
    assert_eq!(printed(&scratch, &STORE, code), "3000");
    raises(
        &scratch,
        &["--kv", "state.db", "--memory-limit", "1MiB"],
        &[("kv.list()", "not enough memory")],
    );
}

#[test]
fn without_a_grant_every_function_is_refused_and_audited() {
    let scratch = Scratch::new();
    let refusal =
        |name| format!("kv.{name} denied: no key-value store is granted (allow it with --kv");
    let names = ["get", "set", "delete", "list", "increment"];
    let cases = names.map(|name| (format!("kv.{name}('k', 1)"), refusal(name)));
    let cases = cases
        .each_ref()
        .map(|(code, refusal)| (&**code, &**refusal));
    raises(&scratch, &["--audit", "audit.jsonl"], &cases);
    assert_eq!(
        audited(&scratch),
        names.map(|name| format!("kv.{name} k false"))
    );
}

#[test]
fn bad_arguments_are_named_and_change_nothing() {
    let scratch = Scratch::new();
    raises(
        &scratch,
        &STORE,
        &[
            ("kv.get()", "bad argument"),
            ("kv.get(('k'):rep(4097))", "longer than 4096 bytes"),
            ("kv.set('k', {})", "bad argument"),
            ("kv.set('', 'v')", "a key cannot be empty"),
            ("kv.delete({})", "bad argument"),
            ("kv.list({})", "bad argument"),
            ("kv.increment('k', 1.5)", "must be an integer"),
            (
                "kv.set('text', 'one') kv.increment('text')",
                "the stored value is not an integer",
            ),
            (
                "kv.set('top', math.maxinteger) kv.increment('top')",
                "does not fit",
            ),
        ],
    );
    assert_eq!(
        printed(
            &scratch,
            &STORE,
            "print(#kv.list(), kv.get('text'), kv.get('top'))"
        ),
        "2\tone\t9223372036854775807"
    );
}

#[test]
fn each_namespace_has_its_own_keys_and_quota() {
    let scratch = Scratch::new();
    let store = SqliteStore::new(scratch.path("state.db"));
    let grant = |name: &str, quota| KvGrant::new(name).with_quota(Some(quota));
    let (a, b) = (
        engine(&store, grant("a", 10)),
        engine(&store, grant("b", 10)),
    );
    value(&a, "kv.set('k', '123456789')").unwrap();
    assert_eq!(value(&b, "#kv.list()").unwrap(), "0");
    value(&b, "kv.set('k', 'abcdefghi')").unwrap();
    for write in [
        "kv.set('k', '1234567890')",
        "kv.set('l', '')",
        "kv.increment('k', 900000000)",
    ] {
        assert!(
            value(&a, write).unwrap_err().contains("quota of 10 bytes"),
            "{write}"
        );
    }
    assert_eq!(value(&a, "kv.get('k')").unwrap(), "123456789");
    value(&engine(&store, grant("a", 2)), "kv.set('k', '1234')").unwrap();
    value(&a, "kv.delete('k') and kv.set('other', '12345')").unwrap();
    assert_eq!(
        pollster::block_on(store.get(&grant("b", 0), "k"))
            .unwrap()
            .unwrap(),
        b"abcdefghi"
    );
}

#[test]
fn writes_count_against_the_disk_limit() {
    let flags = ["--kv", "state.db", "--disk-limit", "100"];
    Scratch::new()
        .eval(&flags, "pcall(airsstack.kv.set, 'k', ('v'):rep(100))")
        .fails(1, &["disk limit of 100 bytes"]);
}

#[test]
fn file_grants_do_not_reach_the_store() {
    let scratch = Scratch::new();
    let flags = [
        "--kv",
        "data/state.db",
        "--allow-read",
        ".",
        "--allow-write",
        ".",
    ];
    let refusal = "the host's own data";
    raises(
        &scratch,
        &flags,
        &[
            (
                "kv.set('k', 'v') fs.write('data/other', '') fs.read_bytes('data/state.db')",
                refusal,
            ),
            ("fs.read_bytes('data/state.db-wal')", refusal),
            ("fs.write('data/state.db-shm', '')", refusal),
            ("fs.write('data/state.db-journal', '')", refusal),
            ("fs.rename('data', 'moved')", refusal),
        ],
    );
    assert_eq!(
        printed(
            &scratch,
            &flags,
            "print(kv.get('k'), fs.exists('data/other'))"
        ),
        "v\ttrue"
    );
}

#[test]
fn a_file_that_is_not_this_releases_store_is_refused_and_left_alone() {
    let scratch = Scratch::new();
    let execute = |file, sql| {
        Connection::open(scratch.path(file))
            .unwrap()
            .execute_batch(sql)
            .unwrap()
    };
    printed(&scratch, &STORE, "kv.set('k', 'v')");
    execute("state.db", "PRAGMA user_version = 3");
    execute("other.db", "CREATE TABLE mine (x)");
    scratch.write("notes.txt", "These are somebody's notes.");
    for (file, problem) in [
        ("state.db", "schema version 3"),
        ("other.db", "another program's database"),
        ("notes.txt", "not a database"),
    ] {
        let before = std::fs::read(scratch.path(file)).unwrap();
        raises(&scratch, &["--kv", file], &[("kv.set('k', 'w')", problem)]);
        assert_eq!(std::fs::read(scratch.path(file)).unwrap(), before, "{file}");
    }
}

#[test]
fn waiting_for_another_writer_ends_at_the_deadline() {
    let scratch = Scratch::new();
    printed(&scratch, &STORE, "kv.set('k', 'old')");
    let holder = Connection::open(scratch.path("state.db")).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let flags = ["--kv", "state.db", "--timeout", "1s"];
    scratch
        .eval(&flags, "airsstack.kv.set('k', 'new')")
        .fails(1, &["time limit of 1s"]);
    assert_eq!(printed(&scratch, &STORE, "print(kv.get('k'))"), "old");
}

#[test]
fn processes_that_increment_at_once_each_get_their_own_numbers() {
    let scratch = Scratch::new();
    let count = || {
        printed(
            &scratch,
            &STORE,
            "for _ = 1, 50 do print(kv.increment('n')) end",
        )
    };
    let outputs = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(count))
            .map(|run| run.join().unwrap())
    });
    let mut numbers: Vec<u32> = outputs
        .iter()
        .flat_map(|output| output.lines())
        .map(|line| line.parse().unwrap())
        .collect();
    numbers.sort();
    assert_eq!(numbers, (1..=200).collect::<Vec<_>>());
}

#[test]
fn an_acknowledged_write_survives_a_kill() {
    let scratch = Scratch::new();
    let code = "while true do print(airsstack.kv.increment('n')) end";
    for lines in [1, 7, 40] {
        let mut child = scratch
            .command(&["run", "--kv", "state.db", "-e", code])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut printed_numbers = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(|line| line.unwrap().parse::<u64>().unwrap());
        let seen = printed_numbers.nth(lines - 1).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        let acknowledged = printed_numbers.last().unwrap_or(seen);
        let stored: u64 = printed(&scratch, &STORE, "print(kv.get('n'))")
            .parse()
            .unwrap();
        assert!(
            (acknowledged..=acknowledged + 1).contains(&stored),
            "{stored} after {acknowledged}"
        );
    }
}

#[test]
fn fuel_bounds_the_writes_that_wait_for_the_disk() {
    let scratch = Scratch::new();
    let flags = [&STORE[..], &["--fuel", "16_000_000"]].concat();
    scratch
        .eval(&flags, "while true do airsstack.kv.increment('n') end")
        .fails(1, &["fuel"]);
    assert_eq!(printed(&scratch, &STORE, "print(kv.get('n'))"), "10");
}
