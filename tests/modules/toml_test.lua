local check, json, toml = require("check"), airsstack.json, airsstack.toml
local tests = {}

function tests.a_file_reads_the_same_however_it_was_saved()
  local clean = "n = 1_000\nh = 0xff\nf = -1_0.5e1\nat = 1979-05-27T07:32:00Z\nnone = []\n\n[a.b]\nc = 'x'\n[[l]]\nd = true\n"
  for _, text in ipairs({ clean, "\u{feff}" .. clean:gsub("\n", "\r\n") }) do
    check.json(toml.decode(text),
      '{"a":{"b":{"c":"x"}},"at":"1979-05-27T07:32:00Z","f":-105.0,"h":255,"l":[{"d":true}],"n":1000,"none":[]}')
  end
  check.equal(toml.decode("x = -inf").x, -math.huge)
end

function tests.errors_have_a_line()
  check.raises("line 3: duplicate key", toml.decode, "a = 1\n\na = 2")
  check.raises("line 2:", toml.decode, "a = 1\nb = tea")
  check.raises("line 2: the integer does not fit", toml.decode, "\na = 9223372036854775808")
end

function tests.depth_and_size_are_bounded()
  check.raises("line 1:", toml.decode, "a = " .. ("["):rep(100000))
  check.raises("toml.decode", toml.decode, ("a."):rep(100000) .. "a = 1")
  local key = ("a."):rep(70) .. "a = "
  check.raises("nest deeper than 128", toml.decode, (key .. "{"):rep(70) .. ("}"):rep(70))
  check.raises("longer than 1048576 bytes", toml.decode, (" "):rep((1 << 20) + 1))
end

function tests.what_is_encoded_reads_back()
  check.equal(toml.encode({ t = { x = 1.0 }, z = "a" }), 'z = "a"\n\n[t]\nx = 1.0\n')
  local value = { ["a b"] = { { x = "1\n'\"" }, { y = {} } }, mixed = { 1, "a", { b = json.array() } }, n = math.mininteger }
  check.json(toml.decode(toml.encode(value)), json.encode(value))
end

function tests.encode_refuses_what_toml_cannot_hold()
  local deep = {}
  for _ = 1, 200 do deep = { a = deep } end
  check.raises("holds a null", toml.encode, { a = json.null })
  check.raises("not finite", toml.encode, { a = math.huge })
  check.raises("not a list", toml.encode, { 1 })
  check.raises("would be lost", toml.encode, { a = { 1, b = 2 } })
  check.raises("nest 128 deep", toml.encode, deep)
  check.raises("larger than 1048576 bytes", toml.encode, { a = ("x"):rep(1 << 20) })
end

return tests
