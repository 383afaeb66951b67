//! Memory that Lua has freed must serve it again, whatever sizes it asks for next.

use airsl_wasm::{Engine, Policy, ResourceLimits, Script};

/// Defines `fill`, which makes `bytes` of strings of one length and keeps every `step`th, and
/// `count_damaged`, which counts the kept strings that no longer hold what they were given.
const BATCHES: &str = "local kept = {}
    local function fill(length, bytes, step)
      local batch, letter = {}, string.char(length % 251)
      for i = 1, bytes // (length + 40) do batch[i] = letter:rep(length) end
      for i = 1, #batch, step do kept[#kept + 1] = batch[i] end
      batch = nil collectgarbage()
    end
    local function count_damaged()
      local damaged = 0
      for _, text in ipairs(kept) do
        if text ~= string.char(#text % 251):rep(#text) then damaged = damaged + 1 end
      end
      return damaged
    end";

#[track_caller]
fn assert_fits(mebibytes: u64, code: &str) {
    let limits = ResourceLimits::none().with_memory(Some(mebibytes << 20));
    let policy = Policy::confined().with_limits(limits);
    let engine = Engine::builder().policy(policy).build().unwrap();
    let script = Script::from_source(format!("{BATCHES} {code} return count_damaged()"));
    assert_eq!(engine.eval_to::<u64>(&script).result.unwrap(), 0);
}

#[test]
fn a_few_survivors_do_not_keep_memory_from_larger_sizes() {
    assert_fits(
        24,
        "for length = 48, 232, 8 do fill(length, 16 << 20, 50) end",
    );
}

#[test]
fn close_survivors_do_not_keep_memory_from_smaller_sizes() {
    assert_fits(
        24,
        "for length = 232, 48, -8 do fill(length, 8 << 20, 12) end",
    );
}

#[test]
fn small_and_large_objects_take_turns_with_the_same_memory() {
    assert_fits(
        24,
        "for round = 1, 12 do fill(40 + round * 16, 12 << 20, 200) fill(round * 900, 12 << 20, 200) end",
    );
}

#[test]
fn a_fragmented_heap_fits_the_default_limits() {
    let code = "local keep = {}
        for length = 48, 232, 8 do
          local batch = {}
          for i = 1, 16 * 2^20 // (length + 40) do batch[i] = ('x'):rep(length) end
          for i = 1, #batch, 50 do keep[#keep + 1] = batch[i] end
          batch = nil collectgarbage()
        end
        return keep[#keep]";
    let engine = Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap();
    let run = engine.eval_to::<String>(&Script::from_source(code));
    assert_eq!(run.result.unwrap(), "x".repeat(232));
}
