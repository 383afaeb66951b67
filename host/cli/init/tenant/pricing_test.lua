-- airsl-wasm test --tenant example --policy-dir policies
local test = require("airsstack.test")
local pricing = require("pricing")

return {
  takes_a_tenth_off_from_ten_items = function()
    test.equal(pricing.price { count = 9 }, { cents = 2250 })
    test.equal(pricing.price { count = 12 }, { cents = 2700 })
  end,

  refuses_an_empty_order = function()
    test.raises(function() pricing.price { count = 0 } end, "positive integer")
  end,

  stays_cheap = function()
    test.within_fuel(50000, function() pricing.price { count = 12 } end)
  end,

  cannot_read_another_tenants_policy = function()
    test.raises(function() airsstack.fs.read("policies/other.toml") end, { kind = "denied" })
  end,
}
