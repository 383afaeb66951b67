-- Counts the words on stdin. Its first argument picks another ending.
local count = require("words")
local endings = {
  exit = function() airsstack.proc.exit(7) end,
  fail = function() error("no \27[2Jluck") end,
  spin = function() while true do pcall(function() end) end end,
  hoard = function() local all = {} while true do all[#all + 1] = ("x"):rep(1 << 16) end end,
  fill = function() for n = 1, 400 do airsstack.env.set("V" .. n, ("x"):rep(1 << 19)) end end,
  missing = function() require("absent") end,
  read = function() print(airsstack.fs.read(arg[2]), airsstack.env.get("WHO")) end,
  write = function() airsstack.fs.write(arg[2], "written") end,
}
if endings[arg[1]] then return endings[arg[1]]() end
FAREWELL = setmetatable({}, { __gc = function() print("bye") end })
print(arg[0], table.concat(arg, ","), io == nil)
print(airsstack.json.encode(count(airsstack.stdio.read())))
