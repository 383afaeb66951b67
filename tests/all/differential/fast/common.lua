-- Goes ahead of each of the other files.
local state = 20240607
local function random(below)
  state = state * 6364136223846793005 + 1442695040888963407
  return (state >> 33) % below
end
local function pick(list) return list[random(#list) + 1] end

local function shown(value)
  local kind = math.type(value) or type(value)
  if kind == "float" then return value ~= value and "nan" or ("%a"):format(value) end
  return (kind == "table" or kind == "function") and kind or kind .. " " .. tostring(value)
end

local function report(...)
  local values = table.pack(...)
  for index = 1, values.n do values[index] = shown(values[index]) end
  print(table.concat(values, " | "))
end
