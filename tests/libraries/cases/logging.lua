-- lua-logging lua-ansicolors
local logger = require "logging.file"("work/log", nil, "%level %message\n")
logger:warn("%d left", 3)
logger:info { 1, 2 }
io.write(io.open("work/log"):read "a")
print(os.remove "work/log", require "ansicolors" "%{red}red")
