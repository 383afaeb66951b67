use std::fmt::Write;

use airsl_wasm::Policy;

use crate::support::Scratch;
use crate::support::scripts::{printed, raises, report};

const READ: [&str; 2] = ["--allow-read", "."];

#[test]
fn twenty_megabytes_stream_in_little_memory_and_a_tenth_of_the_fuel() {
    let mut text = String::from("id,date,customer,region,item,quantity,price\n");
    let mut rows = 0_u64;
    while text.len() < 20_000_000 {
        rows += 1;
        let (month, day, customer) = (rows % 12 + 1, rows % 28 + 1, rows * 7919 % 50_000);
        let region = ["north", "south", "east", "west"][rows as usize % 4];
        let item = if rows.is_multiple_of(10) {
            "\"tea, green\""
        } else {
            "coffee"
        };
        let (quantity, cents) = (rows % 9 + 1, rows * 31 % 100_000);
        let price = format!("{}.{:02}", cents / 100, cents % 100);
        writeln!(
            text,
            "{rows},2024-{month:02}-{day:02},customer-{customer},{region},{item},{quantity},{price}"
        )
        .unwrap();
    }
    let scratch = Scratch::new();
    scratch.write("sales.csv", text);
    let flags = [
        &READ[..],
        &["--memory-limit", "1MiB", "--report", "report.json"],
    ]
    .concat();
    let code = "local last for row in csv.rows('sales.csv') do last = row end print(last.id)";
    assert_eq!(printed(&scratch, &flags, code), rows.to_string());
    let fuel = report(&scratch, "report.json")["fuel"].as_u64().unwrap();
    assert!(
        fuel < Policy::confined().limits().fuel().unwrap() / 10,
        "{fuel}"
    );
}

#[test]
fn rows_gives_what_decode_gives_wherever_a_chunk_ends() {
    let scratch = Scratch::new();
    let pair = "plain;1\r\n\"a\"\"\r\n;\";\"é\"\r\n\r\n";
    for shift in 0..pair.len() {
        let padding = "x".repeat(65_500 + shift);
        scratch.write(
            &format!("{shift}.csv"),
            format!("\u{feff}a;b\r\n{padding};0\r\n{}1;2;3", pair.repeat(4)),
        );
    }
    let code = "for _, name in ipairs(fs.list('.')) do
        local rows = {}
        local _, fault = pcall(function() for row in csv.rows(name) do rows[#rows + 1] = row end end)
        local whole = csv.decode(fs.read(name):sub(1, -6))
        print(#rows, json.encode(rows) == json.encode(whole), rows[9].a == 'a\"\\r\\n;', tostring(fault):match('line %d+'))
    end";
    let outcomes = printed(&scratch, &READ, code);
    assert_eq!(
        Vec::from_iter(outcomes.lines()),
        vec!["9\ttrue\ttrue\tline 19"; pair.len()]
    );
}

#[test]
fn rows_needs_a_grant_closes_its_file_and_skips_no_bad_row() {
    let scratch = Scratch::new();
    scratch.write("in/long.csv", "a,b\n".repeat(50_000));
    scratch.write("in/bad.csv", "a,b\n1\n2,3\n");
    scratch.write("out.csv", "a\n1\n");
    let flags = ["--allow-read", "in"];
    let code =
        "collectgarbage('stop') for _ = 1, 300 do for _ in csv.rows('in/long.csv') do break end end
        print(table.concat(select(2, csv.rows('in/bad.csv')), ' '))";
    assert_eq!(printed(&scratch, &flags, code), "a b");
    raises(
        &scratch,
        &flags,
        &[
            ("csv.rows('out.csv')", "csv.rows denied"),
            ("csv.rows('in/missing.csv')", "No such file"),
            (
                "local next_row = csv.rows('in/bad.csv') pcall(next_row) next_row()",
                "csv.rows: line 2",
            ),
        ],
    );
}

#[test]
fn a_title_is_never_taken_for_the_header_and_can_be_skipped() {
    let scratch = Scratch::new();
    let table = "name;count;price\r\nTea;3;2,50\r\n";
    scratch.write("padded.csv", format!("Sales;;\r\n;;\r\n{table}"));
    scratch.write("bare.csv", format!("\u{feff}12\" records\n\n{table}"));
    scratch.write("long.csv", format!("{}\n\n{table}", "x".repeat(200_000)));
    for file in ["padded.csv", "bare.csv", "long.csv"] {
        let code = format!(
            "print(json.encode(csv.rows('{file}', {{ skip = 2 }})()), #csv.decode(fs.read('{file}'), {{ skip = 2 }}))"
        );
        assert_eq!(
            printed(&scratch, &READ, &code),
            "{\"count\":\"3\",\"name\":\"Tea\",\"price\":\"2,50\"}\t1"
        );
    }
    let code =
        r"print(csv.decode('a,,\n1,2,3', { skip = 0 })[1]['3'], #csv.decode('a\n1', { skip = 9 }))";
    assert_eq!(printed(&scratch, &[], code), "3\t0");
    raises(
        &scratch,
        &READ,
        &[
            ("csv.rows('padded.csv')", "line 1: only the first column"),
            ("csv.decode('Sales\\na,b\\n1,2')", "set `skip`"),
            ("csv.decode('T\\na,b\\n1', { skip = 1 })", "line 3: the row"),
            ("csv.decode('a', { skip = -1 })", "a number of lines"),
        ],
    );
}
