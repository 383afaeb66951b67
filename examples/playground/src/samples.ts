export const samples: Record<string, string> = {
  "JSON and regex": `local json, regex = airsstack.json, airsstack.regex

local orders = json.decode([[
  [{"id": "A-17", "total": 42.5},
   {"id": "oops", "total": 3},
   {"id": "B-02", "total": 19.5}]
]])

local sum = 0
for _, order in ipairs(orders) do
  if regex.is_match("^[A-Z]-\\\\d+$", order.id) then
    sum = sum + order.total
  else
    print("skipping " .. order.id)
  end
end
return { orders = #orders, sum = sum }
`,
  Coroutines: `local fibonacci = coroutine.wrap(function()
  local a, b = 0, 1
  while true do
    coroutine.yield(a)
    a, b = b, a + b
  end
end)

for n = 0, 10 do
  print(n, fibonacci())
end
`,
  "An error": `local function total(order)
  return order.price * order.count
end

print(total({ price = 3, count = 2 }))
print(total({ price = 3 }))
`,
  "A refused file": `-- This page grants no files.
print(airsstack.fs.read("/etc/hostname"))
`,
  "Runaway loop": `-- pcall cannot catch the instruction limit.
local function spin()
  while true do end
end

for attempt = 1, math.huge do
  print("attempt " .. attempt)
  pcall(spin)
end
`,
  "Runaway memory": `local hoard = {}
while true do
  hoard[#hoard + 1] = ("x"):rep(1 << 20)
end
`,
  "Runaway pattern": `-- One instruction that takes for ever:
-- only the timeout or Stop ends it.
print("matching")
string.find(("a"):rep(200), ("a-"):rep(20) .. "b")
`,
  "Runaway output": `while true do
  print("all work and no play")
end
`,
};
