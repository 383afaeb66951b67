-- `require("airsstack.test")`. What each function does is in annotations.lua.

local host = require("airsstack.test.host")
local settings = host.attach()
local compare = require("airsstack.test.compare")
local show = require("airsstack.test.show")
local slots = require("airsstack.test.slots")

local root, require = airsstack, require
local cross = settings.has_extension and require("airsstack.test.crossing")

-- The runner can call only what a global leads to.
rawset(_G, "(test runner)", { keep = slots.keep, undo = slots.undo })

local test = {
  clock = require("airsstack.test.clock"),
  http = require("airsstack.test.http"),
}

---Raises, and blames the line that called the function of `test`.
---@param text string
---@param message? any The test's own words.
local function fail(text, message)
  error(message == nil and text or ("%s: %s"):format(message, text), 3)
end

---@param value any
---@return boolean
local function is_callable(value)
  local metatable = getmetatable(value)
  return type(value) == "function" or type(metatable) == "table" and rawget(metatable, "__call") ~= nil
end

function test.equal(actual, expected, message)
  local differences = compare.differences(actual, expected)
  if #differences > 0 then fail(compare.explain(differences), message) end
end

function test.not_equal(actual, unwanted, message)
  if #compare.differences(actual, unwanted) == 0 then
    fail("expected anything but " .. show.value(unwanted), message)
  end
end

function test.near(actual, expected, tolerance, message)
  if type(expected) ~= "number" or type(tolerance) ~= "number" then
    fail("test.near: give the expected number and a tolerance")
  end
  local is_near = type(actual) == "number" and (actual == expected or math.abs(actual + 0.0 - expected) <= tolerance)
  if type(actual) == "userdata" and tonumber(tostring(actual)) then is_near = (actual - expected):abs() <= tolerance end
  if not is_near then
    fail(("expected %s to within %s, got %s"):format(show.value(expected), tolerance, show.value(actual)), message)
  end
end

---@param raised any
---@param name any
---@return any
local function field_of(raised, name)
  if type(raised) ~= "table" and type(raised) ~= "userdata" then return nil end
  local has_fields, value = pcall(function() return raised[name] end)
  if has_fields then return value end
end

---@param raised any
---@return string
local function words_of(raised)
  local message = type(raised) == "string" and raised or field_of(raised, "message")
  return type(message) == "string" and message or show.value(raised)
end

---Lua's `FILE:LINE: `. A name with spaces is this test file's own, or starts as a path does.
local POSITIONS = {
  "%f[^%s\0]" .. settings.file:gsub("%p", "%%%0") .. ":%d+: ",
  "%f[^%s\0][./][^:\n]*%.lua:%d+: ",
  "%f[^%s\0]%S*%.lua:%d+: ",
  '%[string "[^\n]-"%]:%d+: ',
  "airsstack%.test[%l.]*:%d+: ",
}

---A file's name is no part of what an error says, unless `text` itself asks for a line.
---@param message string
---@param text string
---@return boolean
local function says(message, text)
  if text:find(":%d") and message:find(text, 1, true) then return true end
  for _, position in ipairs(POSITIONS) do message = message:gsub(position, "") end
  return message:find(text, 1, true) ~= nil
end

function test.raises(action, expected)
  -- Calling what is no function would raise too, and pass.
  if not is_callable(action) then fail("test.raises: give a function, and not " .. show.value(action)) end
  if expected ~= nil and type(expected) ~= "string" and type(expected) ~= "table" then
    fail("test.raises: give the text or the fields that the error should have")
  end
  local returned, raised = pcall(action)
  if returned then fail("expected an error, but the function returned " .. show.value(raised)) end
  if type(expected) == "string" and not says(words_of(raised), expected) then
    fail(("expected an error that contains %s, got: %s"):format(show.value(expected), words_of(raised)))
  elseif type(expected) == "table" then
    local fields = {}
    for name in pairs(expected) do fields[name] = field_of(raised, name) end
    if #compare.differences(fields, expected) > 0 then
      fail(("expected an error with %s, got %s: %s"):format(show.value(expected), show.value(fields), words_of(raised)))
    end
  end
  return raised
end

---@param action function
---@return integer
local function fuel_of(action)
  -- The first two readings show what a reading costs.
  local first = host.fuel()
  local before = host.fuel()
  action()
  local after = host.fuel()
  return math.max(after - before - (before - first), 0)
end

function test.within_fuel(limit, action)
  if type(limit) ~= "number" or limit ~= limit or not is_callable(action) then
    fail("test.within_fuel: give an amount of fuel and a function")
  end
  local used = fuel_of(action)
  -- Counting lines burns fuel of its own.
  if used > limit and not settings.counts_lines then
    fail(("expected at most %s fuel, used %d"):format(math.tointeger(limit) or limit, used))
  end
  return used
end

---Each is used again by later tests, since the code under test may have kept it.
---@type table<string, table>
local made_modules = {}

function test.stub(owner, name, replacement)
  if type(owner) == "string" then
    local module, member = owner:gsub("^airsstack%.", ""):match("^([%a_][%w_]*)%.([%a_][%w_]*)$")
    if not module then fail('test.stub: give a name such as "billing.charge", and not ' .. show.value(owner)) end
    if root[module] == nil then
      made_modules[module] = made_modules[module] or {}
      slots.set(root, module, made_modules[module])
    end
    owner, name, replacement = root[module], member, name
  end
  if type(owner) ~= "table" or name == nil or (replacement ~= nil and not is_callable(replacement)) then
    fail("test.stub: give a function's name, or its table and its key, and then a function to stand in for it")
  end
  local calls = {}
  slots.replace(owner, name, function(...)
    calls[#calls + 1] = { ... }
    if replacement then return replacement(...) end
  end)
  return calls
end

---@type table<string, function>
local handlers = {}

if settings.has_extension then
  local on = root.ext.on
  function root.ext.on(event, handler)
    on(event, handler)
    handlers[event] = handler
  end
end

function test.fire(event, payload)
  if not settings.has_extension then fail("test.fire needs an extension: run the tests with --extension DIR") end
  require("airsstack.test.entry")
  if not handlers[event] then
    local known = {}
    for name in pairs(handlers) do known[#known + 1] = name end
    table.sort(known)
    fail(("the extension has no handler for %s; it handles %s"):format(show.value(event), show.value(known)))
  end
  local result = handlers[event](cross(payload == nil and {} or payload))
  if result == nil then return nil end
  return cross(result)
end

return test
