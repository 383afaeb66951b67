-- A clock that moves only when it is told to.

local slots = require("airsstack.test.slots")

local MICROSECONDS = 1000000
local time, os = airsstack.time, rawget(_G, "os") or {}
local real_time, real_date = os.time, os.date

for _, name in ipairs { "now", "now_ms", "monotonic", "sleep" } do slots.prepare(time, name) end
for _, name in ipairs { "time", "date", "clock" } do slots.prepare(os, name) end

---@param seconds any
---@return integer?
local function microseconds(seconds)
  if math.type(seconds) == "integer" and math.abs(seconds) < 1e12 then return seconds * MICROSECONDS end
  return type(seconds) == "number" and math.tointeger(math.floor(seconds * 1e6 + 0.5)) or nil
end

---@param start? number|string
---@return airsstack.test.Clock
return function(start)
  local origin = microseconds(type(start) == "string" and time.parse(start) or start or 0)
  if not origin then error("test.clock: give Unix seconds, or a time in RFC 3339", 2) end
  local elapsed = 0

  local function now() return (origin + elapsed) // MICROSECONDS end
  local function monotonic() return elapsed / MICROSECONDS end
  local function advance(seconds)
    local step = microseconds(seconds)
    if not step or step < 0 then error("give a number of seconds, from 0 up", 2) end
    elapsed = elapsed + step
  end

  slots.replace(time, "now", now)
  slots.replace(time, "now_ms", function() return (origin + elapsed) // 1000 end)
  slots.replace(time, "monotonic", monotonic)
  slots.replace(time, "sleep", advance)
  if real_time then
    slots.replace(os, "time", function(date) return date and real_time(date) or now() end)
    slots.replace(os, "date", function(format, at) return real_date(format, at or now()) end)
    slots.replace(os, "clock", monotonic)
  end
  return { advance = advance, elapsed = monotonic }
end
