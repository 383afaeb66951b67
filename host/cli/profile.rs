//! A profile as a table and as a flame graph.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};

use airsl_wasm::{Frame, printable};

use crate::accounting::grouped;

const ROWS: usize = 10;
const EMPTY_GRAPH: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="600" height="40"><text x="10" y="25">The script was too short to sample.</text></svg>"#;

fn label(frame: &Frame) -> String {
    let line = frame.line.map_or(String::new(), |line| format!(":{line}"));
    printable(&format!("{} ({}{line})", frame.function, frame.file)).into()
}

/// The lines that burnt the most fuel, their library calls included.
pub fn table(stacks: &[(Vec<Frame>, u64)]) -> String {
    let mut by_line = BTreeMap::<String, u64>::new();
    for (frames, fuel) in stacks {
        *by_line
            .entry(frames.last().map_or_else(|| "?".into(), label))
            .or_default() += fuel;
    }
    let total: u64 = by_line.values().sum();
    let mut rows: Vec<_> = by_line.into_iter().collect();
    rows.sort_by_key(|&(_, fuel)| std::cmp::Reverse(fuel));
    let mut table = format!("{:>15} {:>7}  function (line)\n", "fuel", "share");
    for (place, fuel) in rows.into_iter().take(ROWS) {
        let share = 100.0 * fuel as f64 / total.max(1) as f64;
        let _ = writeln!(table, "{:>15} {share:>6.1}%  {place}", grouped(fuel));
    }
    table
}

pub fn write_flame_graph(stacks: &[(Vec<Frame>, u64)], mut out: impl Write) -> io::Result<()> {
    let fold = |(frames, fuel): &(Vec<Frame>, u64)| {
        let labels: Vec<String> = frames
            .iter()
            .map(|frame| label(frame).replace(';', ","))
            .collect();
        format!("script;{} {fuel}", labels.join(";"))
    };
    let folded: Vec<String> = stacks.iter().map(fold).collect();
    if folded.is_empty() {
        return out.write_all(EMPTY_GRAPH.as_bytes());
    }
    let mut options = inferno::flamegraph::Options::default();
    options.title = "Fuel by Lua function and line".into();
    options.count_name = "fuel".into();
    options.hash = true;
    inferno::flamegraph::from_lines(
        &mut options,
        folded.iter().map(String::as_str),
        io::BufWriter::new(out),
    )
}
