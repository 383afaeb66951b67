-- A value on one line, as Lua would write it, and cut short.

local MAX_STRING, MAX_ENTRIES, MAX_DEPTH, MAX_TABLE = 120, 8, 3, 200
local ESCAPES = { ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t", ['"'] = '\\"', ["\\"] = "\\\\" }
local RANKS = { number = 1, string = 2, boolean = 3 }
local null = airsstack.json.null

local show = {}

---The bytes from `first` to `last`, widened to whole characters, with `...` for what is left out.
---@param text string
---@param first integer
---@param last integer
---@return string
function show.excerpt(text, first, last)
  local function splits(at) return at <= #text and text:byte(at) & 0xC0 == 0x80 end
  for _ = 1, 3 do
    if first > 1 and splits(first) then first = first - 1 end
    if splits(last + 1) then last = last + 1 end
  end
  local piece = text:sub(first, last)
  local escaped = piece:gsub(utf8.len(piece) and '[%c"\\]' or '[%c"\\\128-\255]', function(byte)
    return ESCAPES[byte] or ("\\%03d"):format(byte:byte())
  end)
  return (first > 1 and '..."' or '"') .. escaped .. (last < #text and '"...' or '"')
end

---Orders keys: numbers, then strings, then the rest.
---@param a any
---@param b any
---@return boolean
function show.before(a, b)
  local rank_a, rank_b = RANKS[type(a)] or 4, RANKS[type(b)] or 4
  if rank_a ~= rank_b then return rank_a < rank_b end
  return rank_a <= 2 and a < b
end

---@param key any
---@return boolean
function show.is_name(key)
  return type(key) == "string" and #key <= MAX_STRING and key:find("^[%a_][%w_]*$") ~= nil
end

---The shortest text that reads back as the same float. Lua's own 14 digits can hide a difference.
---@param number number
---@return string
local function float(number)
  local text = tostring(number)
  for digits = 15, 17 do
    if tonumber(text) == number then break end
    text = ("%." .. digits .. "g"):format(number)
  end
  return text
end

---@param items table
---@param depth integer
---@return string
local function entries(items, depth)
  local parts, keys, listed = {}, {}, 0
  while rawget(items, listed + 1) ~= nil and listed <= MAX_ENTRIES do
    listed = listed + 1
    keys[listed] = listed
  end
  local others = {}
  for key in next, items do
    if #others > MAX_ENTRIES then break end
    if keys[key] == nil then others[#others + 1] = key end
  end
  table.sort(others, show.before)
  table.move(others, 1, #others, listed + 1, keys)
  local length = 0
  for position, key in ipairs(keys) do
    if position > MAX_ENTRIES or length > MAX_TABLE then
      parts[position] = "..."
      break
    end
    local label = position <= listed and "" or show.is_name(key) and key .. " = "
      or "[" .. show.value(key, depth) .. "] = "
    parts[position] = label .. show.value(rawget(items, key), depth)
    length = length + #parts[position]
  end
  return "{ " .. table.concat(parts, ", ") .. " }"
end

---@param value any
---@param depth? integer How many tables it lies inside.
---@return string
function show.value(value, depth)
  if type(value) == "string" then return show.excerpt(value, 1, MAX_STRING) end
  if math.type(value) == "float" then return value ~= value and "nan" or float(value) end
  if rawequal(value, null) then return "json.null" end
  local metatable = getmetatable(value)
  if type(value) ~= "table" or type(metatable) == "table" and rawget(metatable, "__tostring") then
    local is_shown, text = pcall(tostring, value)
    if is_shown then return text:match("[^\n]*") end
    if type(value) ~= "table" then return type(value) end
  end
  if next(value) == nil then return "{}" end
  depth = (depth or 0) + 1
  return depth > MAX_DEPTH and "{ ... }" or entries(value, depth)
end

return show
