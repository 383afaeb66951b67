-- Deep equality, and the words for a difference.

local show = require("airsstack.test.show")

local MAX_DIFFERENCES, MAX_LINES, MAX_PATH, SHORT_STRING, CONTEXT = 10, 10, 12, 60, 30

---@class airsstack.test.Place
---@field actual any
---@field expected any
---@field key? any
---@field parent? airsstack.test.Place

local compare = {}

---@param a any
---@param b any
---@return boolean
local function same(a, b)
  return a == b or (type(a) == "number" and type(b) == "number" and a ~= a and b ~= b)
end

---Whether it is a table that leaves equality to its contents.
---@param value any
---@return boolean
local function is_plain(value)
  if type(value) ~= "table" then return false end
  local metatable = getmetatable(value)
  return type(metatable) ~= "table" or rawget(metatable, "__eq") == nil
end

---@param actual table
---@param expected table
---@return any[]
local function unequal_keys(actual, expected)
  local keys = {}
  for key, value in next, actual do
    if not same(value, rawget(expected, key)) then keys[#keys + 1] = key end
  end
  for key in next, expected do
    if rawget(actual, key) == nil then keys[#keys + 1] = key end
  end
  table.sort(keys, show.before)
  return keys
end

---The first places where two values differ. It does not recurse, so any depth will do.
---@param actual any
---@param expected any
---@return airsstack.test.Place[]
function compare.differences(actual, expected)
  local found, seen = {}, {}
  local pending = { not same(actual, expected) and { actual = actual, expected = expected } or nil }
  while #pending > 0 and #found <= MAX_DIFFERENCES do
    local place = table.remove(pending)
    local a, b = place.actual, place.expected
    if not (is_plain(a) and is_plain(b)) then
      found[#found + 1] = place
    elseif not (seen[a] and seen[a][b]) then
      seen[a] = seen[a] or {}
      seen[a][b] = true
      local keys = unequal_keys(a, b)
      for position = #keys, 1, -1 do
        local key = keys[position]
        pending[#pending + 1] = { actual = rawget(a, key), expected = rawget(b, key), key = key, parent = place }
      end
    end
  end
  return found
end

---@param place airsstack.test.Place
---@return string
local function path(place)
  local text, steps = "", 0
  while place.parent and steps < MAX_PATH do
    text = (show.is_name(place.key) and "." .. place.key or "[" .. show.value(place.key) .. "]") .. text
    place, steps = assert(place.parent), steps + 1
  end
  return place.parent and "(...)" .. text or (text:gsub("^%.", ""))
end

---@param a string
---@param b string
---@return integer
local function first_unequal_byte(a, b)
  local at = 1
  for _, step in ipairs { 4096, 64, 1 } do
    while at <= #a and a:sub(at, at + step - 1) == b:sub(at, at + step - 1) do at = at + step end
  end
  return math.min(at, #a + 1)
end

---@param text string
---@return string[]
local function lines_of(text)
  local lines = {}
  for line in (text .. "\n"):gmatch("([^\n]*)\n") do lines[#lines + 1] = line end
  return lines
end

---The lines between the start and the end that two texts share.
---@param actual string
---@param expected string
---@return string
local function changed_lines(actual, expected)
  local got, wanted = lines_of(actual), lines_of(expected)
  local first, shared_end = 1, 0
  while got[first] == wanted[first] do first = first + 1 end
  while shared_end <= math.min(#got, #wanted) - first and got[#got - shared_end] == wanted[#wanted - shared_end] do
    shared_end = shared_end + 1
  end
  local parts = { ("the texts differ from line %d (- expected, + got)"):format(first) }
  for _, side in ipairs { { "- ", wanted, got }, { "+ ", got, wanted } } do
    local sign, lines, others = table.unpack(side)
    local last = #lines - shared_end
    for number = first, math.min(last, first + MAX_LINES - 1) do
      local line = lines[number]
      local from = #line <= 2 * SHORT_STRING and 1 or first_unequal_byte(line, others[number] or "") - CONTEXT
      from = math.max(from, 1)
      parts[#parts + 1] = sign .. show.excerpt(line, from, from + 2 * SHORT_STRING - 1)
    end
    if last - first >= MAX_LINES then parts[#parts + 1] = sign .. "..." end
  end
  return table.concat(parts, "\n  ")
end

---@param place airsstack.test.Place
---@return string
local function describe(place)
  local actual, expected = place.actual, place.expected
  if type(actual) == "string" and type(expected) == "string" then
    if actual:find("\n", 1, true) and expected:find("\n", 1, true) then
      return changed_lines(actual, expected)
    elseif math.max(#actual, #expected) > SHORT_STRING then
      local at = first_unequal_byte(actual, expected)
      local first, last = math.max(at - CONTEXT, 1), at + CONTEXT
      return ("the strings differ from byte %d: expected %s, got %s")
        :format(at, show.excerpt(expected, first, last), show.excerpt(actual, first, last))
    end
  end
  local wanted, got = show.value(expected), show.value(actual)
  -- A decimal and a number can read alike.
  if wanted == got and type(expected) ~= type(actual) then
    wanted, got = ("%s (a %s)"):format(wanted, type(expected)), ("%s (a %s)"):format(got, type(actual))
  end
  return ("expected %s, got %s"):format(wanted, got)
end

---@param differences airsstack.test.Place[]
---@return string
function compare.explain(differences)
  if not differences[1].parent then return describe(differences[1]) end
  local lines = { "the tables differ" }
  for position, place in ipairs(differences) do
    lines[position + 1] = position > MAX_DIFFERENCES and "and more" or path(place) .. ": " .. describe(place)
  end
  return table.concat(lines, "\n")
end

return compare
