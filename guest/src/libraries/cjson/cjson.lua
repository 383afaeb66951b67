-- Lua CJSON 2.1, over the functions of mod.rs. With `safe`, it is `cjson.safe`.
local encode, decode, null, safe = ...
local error, select, tonumber, type = error, select, tonumber, type
local to_integer = math.tointeger

local LARGEST = 0x7fffffff

-- Each reader gives a setting's new value, or else nil and the reason.

local function integer(least, most)
  return function(value)
    local number = tonumber(value)
    if not number then
      return nil, "number expected, got " .. type(value)
    elseif not to_integer(number) then
      return nil, "number has no integer representation"
    elseif number < least or number > most then
      return nil, ("expected integer between %d and %d"):format(least, most)
    end
    return to_integer(number)
  end
end

local function switch(value)
  if type(value) == "boolean" then
    return value
  elseif value == "on" or value == "off" then
    return value == "on"
  elseif type(value) == "string" or type(value) == "number" then
    return nil, ("invalid option '%s'"):format(value)
  end
  return nil, "string expected, got " .. type(value)
end

local function switch_or_null(value)
  if value == "null" then
    return value
  end
  return switch(value)
end

-- For each function that configures: the reader and the default of each of its arguments.
local SETTINGS = {
  decode_invalid_numbers = { { switch, true } },
  decode_max_depth = { { integer(1, LARGEST), 1000 } },
  encode_invalid_numbers = { { switch_or_null, false } },
  encode_keep_buffer = { { switch, true } },
  encode_max_depth = { { integer(1, LARGEST), 1000 } },
  encode_number_precision = { { integer(1, 14), 14 } },
  encode_sparse_array = { { switch, false }, { integer(0, LARGEST), 2 }, { integer(0, LARGEST), 10 } },
}

local function bad_argument(position, name, reason)
  return ("bad argument #%d to '%s' (%s)"):format(position, name, reason)
end

-- The function that shows and changes `values`.
local function configurer(name, arguments, values)
  return function(...)
    if select("#", ...) > #arguments then
      error(bad_argument(#arguments + 1, name, "found too many arguments"), 2)
    end
    for position, argument in ipairs(arguments) do
      local given = select(position, ...)
      if given ~= nil then
        local value, reason = argument[1](given)
        if reason then
          error(bad_argument(position, name, reason), 2)
        end
        values[position] = value
      end
    end
    return table.unpack(values)
  end
end

-- `convert` gives true and its result, or false and a message.
local function converter(name, convert)
  return function(...)
    if select("#", ...) ~= 1 then
      error(bad_argument(1, name, "expected 1 argument"), 2)
    end
    local converted, result = convert(...)
    if converted then
      return result
    elseif safe then
      return nil, result
    end
    error(result, 2)
  end
end

local function new()
  local cjson, set = { _NAME = "cjson", _VERSION = "2.1.0", null = null, new = new }, {}
  for name, arguments in pairs(SETTINGS) do
    set[name] = {}
    for position, argument in ipairs(arguments) do
      set[name][position] = argument[2]
    end
    cjson[name] = configurer(name, arguments, set[name])
  end

  cjson.encode = converter("encode", function(value)
    local sparse = set.encode_sparse_array
    return encode(value, set.encode_max_depth[1], set.encode_number_precision[1],
      set.encode_invalid_numbers[1], sparse[1], sparse[2], sparse[3])
  end)

  cjson.decode = converter("decode", function(text)
    if type(text) ~= "string" and type(text) ~= "number" then
      return false, bad_argument(1, "decode", "string expected, got " .. type(text))
    end
    return decode(text, set.decode_max_depth[1], set.decode_invalid_numbers[1])
  end)

  return cjson
end

return new()
