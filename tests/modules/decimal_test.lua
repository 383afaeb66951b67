local check, new = require("check"), airsstack.decimal.new
local tests = {}

function tests.arithmetic_is_exact_with_numbers_and_strings_on_either_side()
  check.json({ new("0.1") + "0.2", 3 * new(19.99), "1" - new("0.01"), new(10) / 4, -new("1.50"), new(1) / 3 },
    '["0.3","59.97","0.99","2.5","-1.50","0.3333333333333333333333333333"]')
  check.json({ new("-7.5") // 2, new("-7.5") % 2, new("7.5") % -2, new(6) // "1.5" }, '["-4","0.5","-0.5","4"]')
  check.json({ new(" +1.5e3 "), new(100.0), new(1e-7), new(math.mininteger), -new("0.00") },
    '["1500","100","0.0000001","-9223372036854775808","0.00"]')
end

function tests.a_zero_keeps_its_places_and_those_of_the_other_side()
  check.json({ new("19.99") * 0, new("0.00") + 5, 5 - new("0.0"), new("0.0") * "1.25", new("1.50") - "1.50" },
    '["0.00","5.00","5.0","0.000","0.00"]')
  check.equal(tostring(new("1e27") + "0.000"), "1" .. ("0"):rep(27) .. ".0")
end

function tests.comparison_is_by_value()
  assert(new("1.50") == new("1.5") and new(1) ~= new(2))
  assert(new("9.99") < 10 and 10 <= new("10.0") and new("10") > "9" and not (new(1) < 1))
end

function tests.it_becomes_text_or_a_number()
  check.equal("EUR " .. new("1.50") .. 1, "EUR 1.501")
  check.equal(("%s"):format(new("-0.5"):abs()), "0.5")
  check.equal(new("19.99"):tonumber(), 19.99)
  check.equal(new("20.00"):tonumber(), 20)
end

function tests.each_mode_rounds_its_own_way()
  for mode, expected in pairs({
    half_up = "2.35 -2.35 2.36 2.34", half_even = "2.34 -2.34 2.36 2.34", half_down = "2.34 -2.34 2.35 2.34",
    up = "2.35 -2.35 2.36 2.35", down = "2.34 -2.34 2.35 2.34", ceiling = "2.35 -2.34 2.36 2.35", floor = "2.34 -2.35 2.35 2.34",
  }) do
    check.equal((("2.345 -2.345 2.355 2.341"):gsub("%S+", function(text) return tostring(new(text):round(2, mode)) end)), expected)
  end
  check.json({ new("2.5"):round(), new(2):round(2), new("-0.001"):round(2) }, '["3","2.00","0.00"]')
end

function tests.bad_input_is_named()
  for _, value in ipairs({ "", ".", "1,50", "1_0", "tea", "1e", "1e99", "0." .. ("1"):rep(29), ("9"):rep(29), ("0"):rep(100000), 0 / 0, math.huge }) do
    check.raises("is not a decimal of up to 28 digits", new, value)
  end
  check.raises("a nil value is not a number", function() return new(1) + nil end)
  check.raises("division by zero", function() return new(1) / 0 end)
  check.raises("division by zero", function() return new(1) % "0.0" end)
  check.raises("more than 28 digits", function() return new("1e28") * 100 end)
  check.raises("cannot be joined to a table", function() return new(1) .. {} end)
  check.raises("from 0 to 28", new(1).round, new(1), -1)
  check.raises("`nearest` is not a mode", new(1).round, new(1), 0, "nearest")
end

function tests.places_that_do_not_fit_are_refused()
  local amount = airsstack.decimal.new("12345.678")
  check.raises("more than 28 digits", amount.round, amount, 28)
end

return tests
