-- lua-penlight
-- What a coverage tool and a profiler do: every event of a library call, in order.
local List, events = require "pl.List", {}
debug.sethook(function(event, line)
  events[#events + 1] = line or event .. ":" .. tostring(debug.getinfo(2, "n").name)
end, "crl")
local text = List { 3, 1, 2 }:sort():map(function(n) return n * 2 end):join ","
debug.sethook()
print(text, table.concat(events, " "))
