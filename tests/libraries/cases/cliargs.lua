-- lua-cliargs
local cli = require "cliargs"
cli:set_name "tool"
cli:argument("INPUT", "what to read")
cli:option("-n, --count=N", "how many", "1")
local options = cli:parse { "--count=3", "in.txt" }
print(options.INPUT, options.count)
