local closed
local _, object = pcall(function()
  local _ <close> = setmetatable({}, { __close = function() closed = true end })
  error({ code = 42 })
end)
local function recurse() return 1 + recurse() end
local function through_c() return (("x"):gsub(".", through_c)) end
local function overflows(f) return select(2, pcall(f)):find("stack overflow") ~= nil end
return { object.code, closed, overflows(recurse), overflows(through_c) }
