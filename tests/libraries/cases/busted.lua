-- lua-busted
-- Its runner needs the C module `system`; its core does not, given a clock.
package.preload.system = function() return { gettime = os.time, monotime = os.clock, sleep = function() end } end
local busted = require "busted.core"()
require "busted"(busted)
busted.subscribe({ "test", "end" }, function(test, _, status) print(test.name, status) end)
busted.executors.file("sums_spec.lua", setmetatable({ getTrace = function(_, trace) return trace end }, {
  __call = function()
    it("adds", function() assert.are.equal(2, 1 + 1) end)
    it("adds wrongly", function() assert.are.equal(3, 1 + 1) end)
    pending("is to come")
  end,
}))
require "busted.execute"(busted)(1, {})
