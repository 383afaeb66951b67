-- Names, messages and output that could be taken for markup or for results.
local test = require("airsstack.test")
local price = require("price")

return {
  ['1 <b> & "c" # TODO\nok 7'] = function()
    print("not ok 8\nBail out!\n]]></testcase>\0\27\255\u{ffff}")
    error('"é" \\ <&>\n  ...\nok 9', 0)
  end,
  ["2 passes"] = function() test.equal(price(2), 500) end,
  ["3 differs \\# SKIP"] = function() test.equal({ price(1) }, { 1 }) end,
}
