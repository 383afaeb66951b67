-- lua-basexx lua-inifile lua-inspect lua-messagepack lua-uri
local pack, inspect, inifile = require "MessagePack", require "inspect", require "inifile"
print(inspect(pack.unpack(pack.pack { id = 1 << 40, parts = { 1.5, "two", false } })))
print(require("basexx").to_base32 "sandbox", tostring(require("uri"):new "HTTP://Example.com:80/a/../b"))
io.open("work/settings.ini", "w"):write("[server]\nport=80\n"):close()
print(inifile.parse("work/settings.ini").server.port, os.remove "work/settings.ini")
