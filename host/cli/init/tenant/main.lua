-- airsl-wasm run --tenant example --policy-dir policies main.lua 12
local pricing = require("pricing")

local order = { count = math.tointeger(tonumber(arg[1] or "1")) or 0 }
print(airsstack.json.encode(pricing.price(order)))
