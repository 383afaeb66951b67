-- Lists the names that a script has, each as { dotted name, whether its fields are all listed }.
local names = {}

local function list(prefix, members, levels)
  for key, value in next, members do
    -- A table with a metatable makes fields on demand, and `arg` and `_G` hold the script's own.
    local is_fixed = levels > 0 and type(value) == "table" and getmetatable(value) == nil
      and value ~= arg and value ~= _G
    names[#names + 1] = { prefix .. key, is_fixed }
    if is_fixed then list(prefix .. key .. ".", value, value == airsstack and 1 or 0) end
  end
end

list("", _G, 1)
return names
