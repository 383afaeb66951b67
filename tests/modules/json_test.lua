local check, json = require("check"), airsstack.json
local tests = {}

function tests.strict_refuses_a_table_that_would_lose_keys()
  local marked = json.array()
  marked.x = 1
  for _, value in ipairs({ { 1, 2, total = 3 }, { a = { 1, [100] = 2 } }, marked, { [5] = "a", ["5"] = "b" }, { [true] = 1, ["true"] = 2 } }) do
    check.raises("would be lost", json.encode, value, { strict = true })
    check.raises("would be lost", json.encode_pretty, value, { strict = true })
  end
  check.equal(json.encode({ a = { 1, json.null }, [5] = {} }, { strict = true }), '{"5":{},"a":[1,null]}')
end

function tests.the_default_drops_them_and_ignores_other_options()
  check.equal(json.encode({ 1, 2, total = 3 }, { indent = true }), "[1,2]")
  check.equal(json.encode(("a"):gsub("a", "b")), '"b"')
end

function tests.a_byte_order_mark_is_skipped()
  check.json(json.decode("\u{feff}[1]\r\n"), "[1]")
end

return tests
