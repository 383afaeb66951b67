-- airsl-wasm test --ceiling ceiling.toml --extension .
local test = require("airsstack.test")

return {
  charges_for_each_kilogram_begun = function()
    test.stub("env.get", function() return "CHF" end)
    test.equal(test.fire("quote", { grams = 1200 }), { cents = 790, currency = "CHF" })
  end,

  refuses_a_parcel_with_no_weight = function()
    test.raises(function() test.fire("quote", {}) end, "grams must be a positive integer")
  end,
}
