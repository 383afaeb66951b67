-- Runs a program in native Lua. Returns what it printed, and the error that it did not catch.
local program, name = ...
local printed = {}

function print(line) printed[#printed + 1] = line .. "\n" end

local finished, cause = pcall(assert(load(program, "@" .. name)))
return table.concat(printed), not finished and tostring(cause) or nil
