-- airsl-wasm run --policy policy.toml main.lua data/orders.json
local report = require("report")

local file = arg[1] or error("give a file of orders, such as data/orders.json", 0)
local orders = airsstack.json.decode(airsstack.fs.read(file))
print(airsstack.json.encode(report.summarize(orders)))
