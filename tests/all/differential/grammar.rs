//! The programs' grammar, as templates over the names in `prelude.lua`.
//!
//! In a template, `@` and a letter stands for an expansion of that letter's rule, and `@#` for a
//! number that no other expansion has. Every loop is bounded, and so is every stored string.

pub struct Rule {
    /// Templates that bring an expansion to its end.
    pub leaves: &'static [&'static str],
    /// Templates that go deeper.
    pub branches: &'static [&'static str],
    /// Whether one of [`MISFITS`] may now and then take its place.
    pub takes_misfits: bool,
}

/// Values that are probably of the wrong type, to bring out coercions and Lua's own errors.
pub const MISFITS: &[&str] = &[
    "(nil)", "(true)", "({})", "('10')", "('x')", "(2.5)", "o1", "absent",
];

pub fn rule(symbol: &str) -> Rule {
    let (leaves, branches, takes_misfits): (_, &[&str], _) = match symbol {
        "i" => (INTEGER_LEAVES, INTEGERS, true),
        "n" => (FLOAT_LEAVES, NUMBERS, true),
        "s" => (STRING_LEAVES, STRINGS, true),
        "b" => (&["true", "false", "(i1 < i2)"], CONDITIONS, false),
        "l" => (&["l1", "l2", "({ 5, 3, 8, 1 })"], LISTS, true),
        "o" => (&["o1", "o2"], OBJECTS, true),
        "a" => (&["@i", "@n", "@s", "@b", "@l", "@o", "nil"], &[], false),
        "e" => (ERROR_VALUES, &[], false),
        "f" => (FUNCTIONS, &[], false),
        "k" => (
            &["-2", "-1", "0", "1", "1", "2", "2", "3", "4", "6"],
            &[],
            false,
        ),
        "p" => (PATTERNS, &[], false),
        "+" => (&["+", "-", "*", "//", "%"], &[], false),
        "&" => (&["&", "|", "~", "<<", ">>"], &[], false),
        "<" => (&["<", "<=", ">", ">=", "==", "~="], &[], false),
        "S" => (SIMPLE_STATEMENTS, COMPOUND_STATEMENTS, false),
        _ => panic!("no rule for @{symbol}"),
    };
    Rule {
        leaves,
        branches,
        takes_misfits,
    }
}

const INTEGER_LEAVES: &[&str] = &[
    "i1",
    "i2",
    "i3",
    "i1",
    "@k",
    "@k",
    "63",
    "255",
    "0x7fffffff",
    "0x100000001",
    "-0x80000001",
    "(1 << 53)",
    "math.maxinteger",
    "math.mininteger",
];

const INTEGERS: &[&str] = &[
    "(@i @+ @i)",
    "(@i @+ @i @+ @k)",
    "(@i @& @i)",
    "(@k @& @i)",
    "(- @i)",
    "(~ @i)",
    "(#@s)",
    "(#@l)",
    "(#@o)",
    "(@b and @i or @i)",
    "((@l)[@k] or 0)",
    "((@s):byte(@i) or 0)",
    "((@s):find(@p, @k) or 0)",
    "(math.tointeger(@n) or 0)",
    "(tonumber(@s, 36) or 0)",
    "(utf8.len(@s) or -1)",
    "math.abs(@i)",
    "math.max(@i, @i)",
    "select('#', table.unpack(@l, @k, @k))",
    "(string.unpack('<i8', string.pack('>j', @i)))",
    "(@o):plus(@i)",
    "(@o):inherited(@i)",
    "((@o)(@a, @a))",
    "(f1(@i) or 0)",
    "pause(@i)",
];

const FLOAT_LEAVES: &[&str] = &[
    "n1",
    "n2",
    "i1",
    "0.0",
    "-0.0",
    "0.1",
    "1.5",
    "3.0",
    "1e15",
    "1e100",
    "5e-324",
    "0x1p53",
    "0x1p63",
    "-0x1p63",
    "math.huge",
    "math.pi",
];

/// `^` has small operands, since C libraries may round other powers differently. `fmod` has
/// one that may be wrong, since C compilers may check its two in either order.
const NUMBERS: &[&str] = &[
    "(@n @+ @n)",
    "(@n @+ @i)",
    "(@i / @n)",
    "(@i / @i)",
    "(- @n)",
    "((@k) ^ 3)",
    "(2 ^ @k)",
    "('1.5e1' @+ @n)",
    "math.floor(@n)",
    "math.ceil(@n)",
    "math.sqrt(@n)",
    "math.fmod(@n, @k)",
    "math.fmod(7.5, @n)",
    "math.min(@n, @i)",
    "(select(2, math.modf(@n)))",
    "(tonumber(@s) or 0.25)",
];

const STRING_LEAVES: &[&str] = &[
    "s1",
    "s2",
    "s1",
    "''",
    "'a'",
    "'THE (quick) fox'",
    "' 0x1p4 '",
    "'-12.5e2'",
    "'key=val, k2=v2'",
    r"'\0\200\255'",
    r"'h\u{e9}\u{20ac}'",
    "'a string of more than forty bytes is never interned'",
];

const STRINGS: &[&str] = &[
    "(@s .. @s)",
    "(@s .. real(@n) .. real(@i))",
    "(@o .. @s)",
    "(@s):sub(@i, @i)",
    "(@s):sub(@k)",
    "(@s):rep(@k, @s):sub(1, 300)",
    "(@s):upper()",
    "(@s):lower()",
    "(@s):reverse()",
    "((@s):match(@p, @k) or 'none')",
    "((@s):gsub(@p, '<%0>', @k))",
    "((@s):gsub(@p, { a = 'A', hello = false, fox = 1 }))",
    "((@s):gsub(@p, function(s1) return text(@s) end, 2))",
    "('%d|%5d|%-4x|%q'):format(@i, @i, @i, @s)",
    "('%g|%.3f|%10.2e|%+.0f'):format(real(@n), real(@n), real(@n), real(@n))",
    "('%a|%q|%.14g'):format(normal(@n), normal(@n), real(@n))",
    "string.pack('>i3s2', @k, @s)",
    "table.concat(@l, @s, 1, math.min(2, #l1))",
    "utf8.char(@i & 0xffff)",
    "text(@a)",
];

const PATTERNS: &[&str] = &[
    "'%a+'",
    "'%d*'",
    "'(%w+)=(%w+)'",
    "'^%s*(.-)%s*$'",
    "'%b()'",
    "'%f[%l]%a'",
    "'[^,;]+'",
    "'a?b'",
    "'l-o'",
    "'()o'",
    "'(.)%1'",
    "'%U'",
    "'%.'",
    "'(h)e*'",
    "''",
    "'[a'",
    "'%'",
    "'(a'",
];

const CONDITIONS: &[&str] = &[
    "(@i @< @i)",
    "(@i @< @k)",
    "(@n @< @n)",
    "(@n @< @i)",
    "(@s @< @s)",
    "(@o @< @o)",
    "(@a == @a)",
    "(not @a)",
    "(@b and @b or @b)",
    "math.ult(@i, @i)",
];

const LISTS: &[&str] = &[
    "({ @i, @i, @i })",
    "({ [1] = @i, [2] = @i, [4] = @i })",
    "({ (@s):byte(1, 5) })",
    "({ @i, table.unpack(@l, 1, 2) })",
    "table.move(@l, 1, @k, 2, { 0 })",
    "setmetatable({ @i }, { __index = { 7, 8, 9 } })",
    "setmetatable({ 1, nil, 3 }, { __newindex = function(_, key) show('new', pause(key)) end })",
];

const OBJECTS: &[&str] = &[
    "object(@i)",
    "(@o + @i)",
    "(@k + @o)",
    "(@o // @o)",
    "(@k << @o)",
    "(- @o)",
    "(~ @o)",
];

const ERROR_VALUES: &[&str] = &[
    "'failed'",
    "'failed', 2",
    "'failed', 0",
    "object(@k)",
    "@k",
    "3.0",
    "1e100",
    "false",
    "nil",
];

const FUNCTIONS: &[&str] = &[
    "function(i1) enter(); @S; return @i end",
    "function(i2) enter(); @S; @S; return f2(@i) end",
    "function(...) enter(); local i1 = select('#', ...); @S; return @i, ... end",
    "function() enter(); local held <close> = closer('frame'); @S; return pause(@i) end",
];

const SIMPLE_STATEMENTS: &[&str] = &[
    "show(@a, @a)",
    "show(@i, @n, @s, @b)",
    "i1 = @i",
    "i2, i3 = @i, i2",
    "n1, n2 = @n, n1",
    "s1, s2 = (@s):sub(1, 60), s1",
    "l1, l2 = @l, l1",
    "o1 = object(@i)",
    "l1[#l1 + 1] = @i",
    "l2[@k] = @i",
    "l1[i1] = nil",
    "o2[@s] = @a",
    "show(o2[@a], o2.missing)",
    "table.insert(@l, 1, @i)",
    "show(table.remove(@l))",
    "show(census({ @s, @i, @n, @s, true, @i, 1, 2 }, @k))",
    "show(pause(@a))",
    "show(f1(@i))",
    "if @b then error(@e) end",
    "if @b then return end",
];

const COMPOUND_STATEMENTS: &[&str] = &[
    "@S;\n@S",
    "show(@i, @i, @n, @n);\n@S",
    "show(@s, @s, @b, @o);\n@S",
    "do local i1, s1 = @i, @s; @S;\n@S end",
    "if @b then @S\nelseif @b then @S\nelse @S end",
    // Loops and jumps.
    "for i1 = @k, @k do @S end",
    "for i2 = @k, -1, -2 do @S;\nif @b then break end end",
    "for n1 = 0.5, @k, 1.25 do @S end",
    "do local left = 3; for i3 = @i, @n, @i do show(i3); left = left - 1; if left == 0 then break end end end",
    "do local left = 3; while left > 0 and @b do left = left - 1; @S end end",
    "do local left = 3; repeat local done = @b; left = left - 1; @S\nuntil done or left == 0 end",
    "for i1 = 1, 3 do if @b then goto next@# end; @S;\n::next@#:: end",
    "do local left = 2; ::again@#:: left = left - 1; do @S end\nif left > 0 then goto again@# end end",
    "for index, i1 in ipairs(@l) do if index > 3 then break end; @S end",
    "for i1, i2 in pairs({ @i, @i, nil, @i }) do @S end",
    "for s1, s2 in (@s):sub(1, 4):gmatch(@p) do show(s1, s2) end",
    "for i1 in function(_, n) return n < 2 and pause(n + 1) or nil end, nil, 0, closer('loop') do @S end",
    // Functions.
    "f1, f2 = @f, f1",
    "show((@f)(@i, @a))",
    "do local made = {}; for i1 = 1, 2 do made[i1] = @f end; show(made[1](@i), made[2](@i)) end",
    "do local list = { @i, @i, @i, @i }; table.sort(list, function(a, b) return a < b end); show(table.unpack(list)) end",
    "table.sort({ 2, 1 }, function(a, b) do @S end return a < b end)",
    // Errors and variables to be closed.
    "show('caught', pcall(@f, @i))",
    "show(xpcall(@f, function(cause) show('handler', cause); return @a end, @i))",
    "do local held <close> = closer('block'); @S;\n@S end",
    "do local first <close>, unused = closer('first'), 0; local second <close> = closer('second', @f); @S end",
    "do local held <close> = closer('failing'); @S;\nerror(@e) end",
    "do local held <close> = closer('jump'); if @b then goto out@# end; @S end ::out@#::",
    // Coroutines.
    "resume(@k, @f, @i)",
    "resume(6, function() @S;\n@S;\nreturn pause(@a) end)",
    "resume(3, function() show(pcall(@f, @i)) end)",
    "do local step = coroutine.wrap(@f); show(step(@i)); show(pcall(step)) end",
    // The collector.
    "show(finalise(@k))",
    "churn(@k); @S",
    "collectgarbage(@b and 'generational' or 'incremental'); @S",
    "do local l1 = @l; collectgarbage(@b and 'step' or 'collect'); @S;\nshow(l1[1]) end",
];
