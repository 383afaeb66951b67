local check, json, yaml = require("check"), airsstack.json, airsstack.yaml
local tests = {}

function tests.scalars_follow_the_core_schema()
  check.json(yaml.decode("[no, on, true, ~, '1', 010, 0x1f, 0o17, -1.5e3, .5, 1_000, 2024-01-01, inf, 1.2.3, !!str 5, !!float 2, ! 3]"),
    '["no","on",true,null,"1",10,31,15,-1500.0,0.5,"1_000","2024-01-01","inf","1.2.3","5",2.0,"3"]')
  check.equal(yaml.decode("-.inf"), -math.huge)
  check.equal(yaml.decode("200: ok")[200], "ok")
  check.equal(yaml.decode("!!binary /wA="), "\xff\0")
  check.equal(yaml.decode("# nothing"), json.null)
end

function tests.a_file_reads_the_same_however_it_was_saved()
  local clean = "a:\n  - 1\n\n  - []\nb: |\n  x\n  y\nc: {}\n"
  for _, text in ipairs({ clean, "\u{feff}" .. clean:gsub("\n", "\r\n"), "---\n" .. clean .. "...\n" }) do
    check.json(yaml.decode(text), '{"a":[1,[]],"b":"x\\ny\\n","c":{}}')
  end
end

function tests.merges_yield_to_own_keys_and_to_earlier_merges()
  local value = yaml.decode("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: {<<: *a, y: 4, '<<': 5}")
  check.json({ value.c, value.d }, '[{"x":3,"y":1,"z":2},{"<<":5,"x":1,"y":4}]')
end

function tests.several_documents_need_decode_all()
  check.json(yaml.decode_all("a: 1\n---\n- 2\n"), '[{"a":1},[2]]')
  check.raises("2 documents", yaml.decode, "1\n---\n2")
end

function tests.errors_have_a_line()
  check.raises("line 2:", yaml.decode, "a: 1\nb: c: d\n")
  check.raises("line 3: the key `a` is repeated", yaml.decode, "a: false\nb: 2\na: 3")
  check.raises("line 2: the tag `!Ref` is not supported", yaml.decode, "a: 1\nb: !Ref c")
  check.raises("line 1: `x` is not a valid !!int", yaml.decode, "!!int x")
  check.raises("line 1: a key must be", yaml.decode, "[1]: 2")
  check.raises("line 1: a key must be", yaml.decode, ".nan: 2")
  check.raises("line 1: `<<` takes a mapping", yaml.decode, "{<<: 1}")
  check.raises("line 2: the text is not UTF-8", yaml.decode, "a: 1\nb: \xe9")
  check.raises("line 1:", yaml.decode, "*missing")
end

function tests.aliases_depth_and_size_are_bounded()
  local lines = { "a0: &a0 [x, x]" }
  for level = 1, 60 do lines[#lines + 1] = ("a%d: &a%d [*a%d, *a%d]"):format(level, level, level - 1, level - 1) end
  check.raises("the aliases stand for more than 4194304 bytes", yaml.decode, table.concat(lines, "\n"))
  check.raises("an alias is inside the value", yaml.decode, "&a [*a]")
  check.equal(type(yaml.decode(("["):rep(128) .. ("]"):rep(128))), "table")
  check.raises("nest deeper than 128", yaml.decode, ("["):rep(129) .. ("]"):rep(129))
  check.raises("line 1:", yaml.decode, ("- "):rep(100000))
  check.raises("longer than 16777216 bytes", yaml.decode, (" "):rep((16 << 20) + 1))
end

function tests.what_is_encoded_reads_back()
  check.equal(yaml.encode({ b = { 1, 2 }, a = "x" }), "a: x\nb:\n- 1\n- 2\n")
  local value = { list = { {}, json.array(), json.null, { { 1 }, { a = { b = 1.0 } } } }, [7] = false, ["<<"] = 1, [""] = 2 }
  for number, text in ipairs({ "no", "1", "0x1", "", "~", " x ", "a: b", "# c", "- d", "x\ny", "x\n\n", " x\n y", "\r\n", "\0",
    "*a", "---", "\u{feff}", "é\u{2028}", ("long  words "):rep(20), "1e3", ".inf" }) do
    value["text" .. number] = text
    value[text] = number
    check.equal(yaml.decode(yaml.encode(text)), text)
  end
  check.json(yaml.decode(yaml.encode(value)), json.encode(value))
  check.equal(yaml.decode(yaml.encode(math.huge)), math.huge)
end

function tests.encode_refuses_what_it_would_lose()
  local cycle, deep = {}, {}
  cycle.self = cycle
  for _ = 1, 2000 do deep = { a = deep } end
  check.raises("recursive", yaml.encode, cycle)
  check.raises("nest deeper", yaml.encode, deep)
  check.raises("would be lost", yaml.encode, { 1, a = 2 })
  check.raises("not UTF-8", yaml.encode, { "\xff" })
  check.raises("not UTF-8", yaml.encode, { ["\xff"] = 1 })
  check.raises("cannot encode as YAML", yaml.encode, { print })
end

return tests
