-- The start of each generated program. Nothing here may show what differs between two correct
-- interpreters: an address, the order of a hash, the sign of a NaN, or when the collector runs.

local function real(number) return number ~= number and 0.5 or number end

-- C leaves it open how `%a` writes a subnormal number.
local function normal(number) return math.abs(number) < 0x1p-1022 and 0.0 or real(number) end

local function text(value)
  local kind = math.type(value) or type(value)
  if kind == "float" then return ("%s=%.17g"):format(real(value), real(value)) end
  if kind == "table" then return "table" .. rawlen(value) end
  return (kind == "function" or kind == "thread") and kind or tostring(value)
end

local function show(...)
  local words = table.pack(...)
  for index = 1, words.n do words[index] = text(words[index]) end
  print(table.concat(words, " "))
end

-- Yields where it can, which may be inside a metamethod, an iterator or a protected call.
local function pause(value)
  if coroutine.isyieldable() then coroutine.yield("paused", value) end
  return value
end

-- Every generated function calls this first, so that recursion ends.
local calls = 0
local function enter()
  calls = calls + 1
  if calls > 300 then error("too many calls") end
end

local Object = { __name = "Object" }
local methods = setmetatable({}, { __index = { inherited = function(self, n) return self.value - n end } })
local function object(value) return setmetatable({ value = value }, Object) end
local function value_of(operand) return getmetatable(operand) == Object and operand.value or operand end
function methods:plus(n) return self.value + n end
function Object:__index(key) return methods[key] or pause(text(key)) end
function Object:__newindex(key, value) show("set", key, value) end
function Object:__call(...) return select("#", ...), pause(self.value) end
-- Small, because `table.insert` moves that many items.
function Object:__len() return pause(type(self.value) == "number" and self.value % 5 or self.value) end
function Object:__unm() return object(-self.value) end
function Object:__bnot() return object(~self.value) end
function Object:__tostring() return "object " .. text(self.value) end
function Object.__add(a, b) return object(value_of(a) + pause(value_of(b))) end
function Object.__idiv(a, b) return object(value_of(a) // value_of(b)) end
function Object.__shl(a, b) return object(value_of(a) << value_of(b)) end
function Object.__concat(a, b) return text(value_of(a)) .. pause(text(value_of(b))) end
function Object.__eq(a, b) return pause(value_of(a) == value_of(b)) end
function Object.__lt(a, b) return pause(value_of(a) < value_of(b)) end
function Object.__le(a, b) return value_of(a) <= value_of(b) end

local function closer(name, action)
  return setmetatable({}, { __close = function(_, cause)
    show("closed", name, cause)
    if action then action() end
  end })
end

local function resume(times, body, ...)
  local thread = coroutine.create(body)
  for _ = 1, times do show("resumed", coroutine.resume(thread, ...)) end
  show(coroutine.status(thread), coroutine.close(thread))
end

-- Fills a table, walks it while clearing some keys, and gives sums that no order changes.
local function census(keys, cleared)
  local map, total, left = {}, 0, 0
  for index, key in ipairs(keys) do map[key] = index end
  for key, index in pairs(map) do
    total = total + index
    if index <= cleared then map[key] = nil end
  end
  for _ in next, map do left = left + 1 end
  return total, left
end

local function finalise(count)
  local order, weak = {}, setmetatable({}, { __mode = "k" })
  local held = (function()
    local objects = {}
    for index = 1, count do
      objects[index] = setmetatable({}, { __gc = function() order[#order + 1] = index end })
      weak[objects[index]] = { objects[index] }
    end
    return { objects, objects[1] }
  end)()
  collectgarbage()
  held[1] = nil
  collectgarbage()
  collectgarbage()
  local kept = 0
  for _ in pairs(weak) do kept = kept + 1 end
  return table.concat(order, ","), kept, weak[held[2]] ~= nil
end

-- Allocates in many sizes, and checks that what it kept was not overwritten.
local function churn(step)
  local kept = {}
  for index = 1, 300 do
    local piece = { string.char(index % 256):rep(index * step % 400) }
    if index % 7 == 0 then kept[index] = piece end
  end
  for index, piece in pairs(kept) do
    assert(piece[1] == string.char(index % 256):rep(index * step % 400))
  end
end

local i1, i2, i3, n1, n2, s1, s2 = 1, -7, 1000, 0.5, -3e10, "hello world", "a1,b22;c333"
local l1, l2, o1, o2 = { 3, 1, 2 }, {}, object(5), object(-2)
local f1, f2 = function(n) return n end, math.abs
local whole_program <close> = closer("program")
