-- Calls the script, and writes out its results as Lua source.
--
-- This is done in the sandbox because only here is 1.0 not 1, can a function be named, and can a
-- large value be cut before anything copies it. run.ts says how the three globals are used.

local SHOWN_BYTES = 64 << 10
local MAX_DEPTH = 32
local MAX_KEYS = 5000
local LINE_WIDTH = 60
local CUT = "…"

-- The script may change or remove any of these.
local next, pcall, rawget, rawset, tostring, type = next, pcall, rawget, rawset, tostring, type
local byte, find, format = string.byte, string.find, string.format
local gsub, rep, sub = string.gsub, string.rep, string.sub
local concat, pack, sort = table.concat, table.pack, table.sort
local math_type, codepoint, utf8_len = math.type, utf8.codepoint, utf8.len
local null = airsstack.json.null

local ESCAPES = { ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t", ['"'] = '\\"', ["\\"] = "\\\\" }
--- Characters that a browser does not draw, or that reorder the text around them.
local UNSEEN = {
  "\xC2[\x80-\x9F\xAD]", -- U+0080 to U+009F, and U+00AD
  "\u{61C}",
  "\xE2\x80[\x8B\x8E\x8F\xA8-\xAE]", -- U+200B, U+200E, U+200F, and U+2028 to U+202E
  "\xE2\x81[\xA0-\xAF]", -- U+2060 to U+206F
  "\u{FEFF}",
}
local KEYWORDS = " and break do else elseif end false for function goto if in"
  .. " local nil not or repeat return then true until while "

local room = SHOWN_BYTES
--- The tables that are being written, each inside the one before.
local open = {}

---@param character string
local function escape(character)
  return ESCAPES[character] or format("\\%03d", byte(character))
end

--- Escapes each byte that is no part of a UTF-8 character.
---@param text string
local function as_utf8(text)
  local pieces, from = {}, 1
  while true do
    local _, bad = utf8_len(text, from)
    if not bad then return concat(pieces) .. sub(text, from) end
    pieces[#pieces + 1] = sub(text, from, bad - 1) .. escape(sub(text, bad, bad))
    from = bad + 1
  end
end

---@param character string
local function escape_code_point(character)
  return format("\\u{%X}", codepoint(character))
end

---@param text string
local function quote(text)
  text = as_utf8((gsub(text, '[%c"\\]', escape)))
  for index = 1, #UNSEEN do
    text = gsub(text, UNSEEN[index], escape_code_point)
  end
  return '"' .. text .. '"'
end

--- As much of the text as there is room for, and a note if that is not all.
---@param text string
---@return string kept, string note
local function fit(text)
  local length = room > 0 and room or 0
  room = room - #text
  if #text <= length then return text, "" end
  for _ = 1, 3 do
    if length > 0 and byte(text, length + 1) & 0xC0 == 0x80 then length = length - 1 end
  end
  return sub(text, 1, length), format("%s (%d bytes in all)", CUT, #text)
end

---@param key any
local function is_name(key)
  return type(key) == "string" and #key <= LINE_WIDTH and find(key, "^[%a_][%w_]*$")
    and not find(KEYWORDS, " " .. key .. " ", 1, true)
end

local function comes_before(a, b)
  local kind = type(a)
  if kind ~= type(b) then return kind < type(b) end
  if kind == "boolean" then return b and not a end
  return (kind == "number" or kind == "string") and a < b
end

--- The keys outside 1 to `length`, in order, and whether there are too many to list.
---@param value table
---@param length integer
---@return any[] keys, boolean has_more
local function other_keys(value, length)
  local keys, has_more = {}, false
  for key in next, value do
    if math_type(key) ~= "integer" or key < 1 or key > length then
      has_more = #keys == MAX_KEYS
      if has_more then break end
      keys[#keys + 1] = key
    end
  end
  sort(keys, comes_before)
  return keys, has_more
end

---@type fun(value: any, depth: integer): string
local spell

--- The entries of a table, of which the last is `CUT` if some are left out.
---@param value table
---@param depth integer
---@return string[]
local function entries_of(value, depth)
  local entries = {}
  while room > 0 and rawget(value, #entries + 1) ~= nil do
    entries[#entries + 1] = spell(rawget(value, #entries + 1), depth)
  end
  if rawget(value, #entries + 1) ~= nil then
    entries[#entries + 1] = CUT
    return entries
  end
  local keys, has_more = other_keys(value, #entries)
  for index = 1, #keys do
    if room <= 0 then
      has_more = true
      break
    end
    local key = keys[index]
    local label
    if is_name(key) then
      label, room = key, room - #key
    else
      label = "[" .. spell(key, depth) .. "]"
    end
    entries[#entries + 1] = label .. " = " .. spell(rawget(value, key), depth)
  end
  if has_more then entries[#entries + 1] = CUT end
  return entries
end

---@param value table
---@param depth integer
local function spell_table(value, depth)
  if open[value] then return "<cycle>" end
  if next(value) == nil then return "{}" end
  if depth == MAX_DEPTH then return "{ " .. CUT .. " }" end
  open[value] = true
  local entries = entries_of(value, depth + 1)
  open[value] = nil
  local line = "{ " .. concat(entries, ", ") .. " }"
  if #line <= LINE_WIDTH then return line end
  local margin = "\n" .. rep("  ", depth)
  return "{" .. margin .. "  " .. concat(entries, "," .. margin .. "  ") .. "," .. margin .. "}"
end

function spell(value, depth)
  -- For the margin and the punctuation.
  room = room - 2 * depth - 4
  if type(value) == "string" then
    local kept, note = fit(value)
    return quote(kept) .. note
  end
  if type(value) == "userdata" and value == null then return "airsstack.json.null" end
  local is_spelt, text = pcall(tostring, value)
  if type(value) == "table" and (not is_spelt or text == format("table: %p", value)) then
    return spell_table(value, depth)
  end
  if not is_spelt then return type(value) end
  if #text <= LINE_WIDTH then
    room = room - #text
    return as_utf8(text)
  end
  local kept, note = fit(text)
  return as_utf8(kept) .. note
end

---@param results { n: integer, [integer]: any }
local function spell_all(results)
  local spelt = {}
  while room > 0 and #spelt < results.n do
    spelt[#spelt + 1] = spell(results[#spelt + 1], 0)
  end
  if #spelt < results.n then spelt[#spelt + 1] = CUT end
  return concat(spelt, ", ")
end

_ENV["(run)"] = function()
  local script = _ENV["(script)"]
  _ENV["(run)"], _ENV["(script)"] = nil, nil
  local results = pack(script())
  rawset(_ENV, "(show)", function() return spell_all(results) end)
end
