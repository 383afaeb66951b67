-- airsl-wasm test --policy policy.toml
local test = require("airsstack.test")
local report = require("report")

return {
  adds_up_each_item = function()
    test.clock("2030-01-07T09:00:00Z")
    local orders = { { item = "tea", cents = 450 }, { item = "tea", cents = 300 } }
    test.equal(report.summarize(orders), { date = "2030-01-07", totals = { tea = 750 } })
  end,

  refuses_an_order_with_no_price = function()
    test.raises(function() report.summarize { { item = "tea", cents = 4.5 } } end, "order 1 has no price")
  end,
}
