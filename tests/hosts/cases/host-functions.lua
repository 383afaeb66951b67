local host = airsstack.host
local _, failure = pcall(host.fail)
return { host.add(40, 2), math.type(host.add(1 << 40, 1)), host.echo({ list = { "é", 1.5 } }), tostring(failure):match("host.fail: out of stock") }
