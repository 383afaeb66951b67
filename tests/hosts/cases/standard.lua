local root = ...
local lines = {}
debug.sethook(function(_, line) lines[#lines + 1] = line end, "l")
local lfs, cjson
debug.sethook()
lfs, cjson = require "lfs", require "cjson"

assert(lfs.chdir(root .. "/rw"))
assert(lfs.mkdir "made")
assert(io.open("made/placed.lua", "w")):write("return ..."):close()
assert(lfs.touch("made/placed.lua", 100, 200))
local entries = {}
for name in lfs.dir "made" do entries[#entries + 1] = name end
package.path = package.path .. ";made/?.lua"

return {
  lines = lines,
  json = cjson.encode(cjson.decode "[1, null]"),
  module = require "placed",
  variable = os.getenv "HOME" or false,
  kind = select(2, pcall(airsstack.json.decode, "{")).kind,
  entries = entries,
  modified = lfs.attributes("made/placed.lua", "modification"),
  again = select(3, lfs.mkdir "made"),
  full = select(3, lfs.rmdir "made"),
  link = select(3, lfs.link("made", "other", true)),
}
