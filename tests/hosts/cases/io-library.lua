local path = arg[1] .. "/rw/notes"
local file = assert(io.open(path, "w+"))
file:write("first\nsecond\n")
file:seek("set", 6)
local second = file:read("l")
file:close()
assert(io.open(path, "a")):write("third\n"):close()
local lines = {}
for line in io.lines(path) do lines[#lines + 1] = line end
return { second, lines, os.remove(path), select(3, io.open(path)), load("return 1 + 1")() }
