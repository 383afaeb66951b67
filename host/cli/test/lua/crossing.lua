-- What becomes of a value that passes, as JSON, between an extension and its host.

local json = airsstack.json
local encode, decode, array, null = json.encode, json.decode, json.array, json.null
local STRICT = { strict = true }

---@param items table
---@return boolean
local function is_list(items)
  local length = rawlen(items)
  for key in next, items do
    if math.type(key) ~= "integer" or key < 1 or key > length then return false end
  end
  return true
end

---A copy in which each table that is more than a list has text for keys, so that none is dropped.
---@param value any
---@param copies table<table, table>
---@return any
local function with_every_key(value, copies)
  if type(value) == "userdata" then return decode(encode(value, STRICT)) end
  if type(value) ~= "table" or next(value) == nil then return value end
  if copies[value] then return copies[value] end
  local stays_list = is_list(value)
  local copy = stays_list and array() or {}
  copies[value] = copy
  -- A gap would shorten the copy.
  for position = 1, stays_list and rawlen(value) or 0 do copy[position] = null end
  for key, item in next, value do
    if not stays_list and (type(key) == "number" or type(key) == "boolean") then
      key = encode(key)
      if rawget(value, key) ~= nil then error(('a value would be lost: two keys would both become "%s"'):format(key)) end
    end
    copy[key] = with_every_key(item, copies)
  end
  return copy
end

---@param value any
---@return any
return function(value)
  -- Whatever the strict encoder accepts, it writes as a host would get it.
  local is_plain, text = pcall(encode, value, STRICT)
  return decode(is_plain and text or encode(with_every_key(value, {})))
end
