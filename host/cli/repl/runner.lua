-- Runs each entry of the REPL, prints its values, and lists names for completion.
-- It is loaded before any entry, and so keeps Lua's own functions whatever an entry reassigns.
local getmetatable, next, print, rawequal, rawget, select, tostring, type =
  getmetatable, next, print, rawequal, rawget, select, tostring, type
local byte, find, format, gsub = string.byte, string.find, string.format, string.gsub
local concat, sort, unpack, characters = table.concat, table.sort, table.unpack, utf8.len
local globals, string_methods, null = _G, string, airsstack.json.null

local LINE_WIDTH, MAX_DEPTH, MAX_ITEMS = 80, 6, 100
-- These follow the instruction limit, so that looking at a value does not cost the Lua state.
local MOST_SHOWN, MOST_LISTED = tonumber(arg[1]), tonumber(arg[2])

local is_keyword = {}
for word in string.gmatch(arg[3], "%a+") do is_keyword[word] = true end

local function is_name(key)
  return type(key) == "string" and find(key, "^[%a_][%w_]*$") and not is_keyword[key]
end

local function escaped(character) return format("\\%03d", byte(character)) end

local function quoted(text)
  local literal = gsub(format("%q", text), "\n", "n")
  return characters(text) and literal or (gsub(literal, "[\128-\255]", escaped))
end

local function comes_before(a, b)
  local kind, other = type(a), type(b)
  if kind ~= other then return kind < other end
  if kind == "string" or kind == "number" then return a < b end
  return kind == "boolean" and b and not a
end

-- The length of the list part, the other keys in order, and whether some were left out.
local function outline(value, most)
  local length, keys = 0, {}
  while length < most and rawget(value, length + 1) ~= nil do length = length + 1 end
  local seen = 0
  for key in next, value do
    seen = seen + 1
    if seen > most then break end
    if length + #keys < most and not (type(key) == "number" and key >= 1 and key <= length and key % 1 == 0) then
      keys[#keys + 1] = key
    end
  end
  sort(keys, comes_before)
  return length, keys, seen > most
end

local left, is_open

local function show(value, indent, depth)
  if type(value) == "string" then return quoted(value) end
  if rawequal(value, null) then return "airsstack.json.null" end
  local own = tostring(value)
  -- Without its address in it, the text is what a __tostring chose.
  if type(value) ~= "table" or not find(own, format("%p", value), 1, true) then return own end
  if is_open[value] then return "<cycle>" end
  if next(value) == nil then return "{}" end
  if depth > MAX_DEPTH or left <= 0 then return "{ ... }" end

  local length, keys, is_cut = outline(value, left < MAX_ITEMS and left or MAX_ITEMS)
  left, is_open[value] = left - length - #keys, true
  local items, inner = {}, indent .. "  "
  for position = 1, length do items[position] = show(rawget(value, position), inner, depth + 1) end
  for position = 1, #keys do
    local key = keys[position]
    local label = is_name(key) and key or "[" .. show(key, inner, depth + 1) .. "]"
    items[length + position] = label .. " = " .. show(rawget(value, key), inner, depth + 1)
  end
  if is_cut then items[#items + 1] = "..." end
  is_open[value] = nil

  local line = "{ " .. concat(items, ", ") .. " }"
  if #indent + #line <= LINE_WIDTH and not find(line, "\n", 1, true) then return line end
  return "{\n" .. inner .. concat(items, ",\n" .. inner) .. "\n" .. indent .. "}"
end

local function echo(...)
  local count, values = select("#", ...), { ... }
  left, is_open = MOST_SHOWN, {}
  for position = 1, count do
    if type(values[position]) == "table" then values[position] = show(values[position], "", 1) end
  end
  if count > 0 then print(unpack(values, 1, count)) end
end

-- The tables in which an index of `value` would look. No function of the script's is called.
local function layers(value)
  local found = {}
  if type(value) == "string" then value = string_methods end
  while type(value) == "table" and #found < MAX_DEPTH do
    found[#found + 1] = value
    local metatable = getmetatable(value)
    value = type(metatable) == "table" and rawget(metatable, "__index")
  end
  return found
end

local function field(value, name)
  for _, layer in next, layers(value) do
    if rawget(layer, name) ~= nil then return rawget(layer, name) end
  end
end

local runner = {}

function runner.run()
  local entry = arg.entry
  arg.entry = nil
  echo(entry())
end

-- The names that start with `start`, in the table that `path` leads to from the globals.
function runner.names(path, start, only_functions)
  local value, names, budget = globals, {}, MOST_LISTED
  for position = 1, #path do value = field(value, path[position]) end
  for _, layer in next, layers(value) do
    for key, item in next, layer do
      budget = budget - 1
      if budget < 0 then break end
      if is_name(key) and find(key, start, 1, true) == 1 and (not only_functions or type(item) == "function") then
        names[#names + 1] = key
      end
    end
  end
  return concat(names, " ")
end

return runner
