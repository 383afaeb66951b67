-- A JSON encoder and decoder written in Lua, on a list of orders.
local escapes = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }
local unescapes = { ['"'] = '"', ["\\"] = "\\", ["/"] = "/", b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }

local function escape(character)
  return escapes[character] or string.format("\\u%04x", character:byte())
end

local function write(value, out)
  local kind = type(value)
  if kind == "string" then
    out[#out + 1] = '"' .. value:gsub('[%c"\\]', escape) .. '"'
  elseif kind == "number" or kind == "boolean" then
    out[#out + 1] = tostring(value)
  elseif kind ~= "table" then
    error("a " .. kind .. " has no JSON form")
  elseif rawget(value, 1) ~= nil or next(value) == nil then
    table.insert(out, "[")
    for index, item in ipairs(value) do
      if index > 1 then table.insert(out, ",") end
      write(item, out)
    end
    table.insert(out, "]")
  else
    local keys = {}
    for key in pairs(value) do keys[#keys + 1] = key end
    table.sort(keys)
    for index, key in ipairs(keys) do
      table.insert(out, index == 1 and "{" or ",")
      write(key, out)
      table.insert(out, ":")
      write(value[key], out)
    end
    table.insert(out, "}")
  end
  return out
end

local function skip(text, at) return text:find("[^ \t\r\n]", at) or #text + 1 end

local function read_string(text, at)
  local pieces = {}
  while true do
    local stop = assert(text:find('["\\]', at), "the string has no end")
    pieces[#pieces + 1] = text:sub(at, stop - 1)
    if text:byte(stop) == 34 then return table.concat(pieces), stop + 1 end
    local letter = text:sub(stop + 1, stop + 1)
    if letter == "u" then
      pieces[#pieces + 1], at = utf8.char(tonumber(text:sub(stop + 2, stop + 5), 16)), stop + 6
    else
      pieces[#pieces + 1], at = assert(unescapes[letter], "unknown escape"), stop + 2
    end
  end
end

local function read(text, at)
  at = skip(text, at)
  local first = text:sub(at, at)
  if first == '"' then return read_string(text, at + 1) end
  if first == "[" or first == "{" then
    local result, last = {}, first == "[" and "]" or "}"
    at = skip(text, at + 1)
    while text:sub(at, at) ~= last do
      local key = #result + 1
      if first == "{" then
        key, at = read(text, at)
        at = skip(text, at) + 1
      end
      result[key], at = read(text, at)
      at = skip(text, at)
      if text:sub(at, at) == "," then at = at + 1 end
    end
    return result, at + 1
  end
  local word = assert(text:match("^[%w.+-]+", at), "a value is expected")
  if word == "true" or word == "false" then return word == "true", at + #word end
  return tonumber(word), at + #word
end

local orders = {}
for id = 1, 300 do
  local lines = {}
  for line = 1, id % 4 + 1 do
    lines[line] = { sku = "A-" .. id * line % 97, count = line, price = (id * 37 + line) % 9000 / 100 }
  end
  orders[id] = { id = id, paid = id % 3 == 0, lines = lines, note = 'Ring "twice"\nat door ' .. id .. "\1" }
end
local bytes, items = 0, 0
for _ = 1, 6 do
  local text = table.concat(write(orders, {}))
  orders = read(text, 1)
  bytes = bytes + #text
  for _, order in ipairs(orders) do items = items + #order.lines end
end
print(bytes, items)
