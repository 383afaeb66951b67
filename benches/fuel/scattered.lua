-- The slowest way known to burn fuel: each lookup follows `__index` through 1,000 tables that lie
-- at random in the heap, so that nearly every step misses the processor's cache.
local COUNT, CHAIN = 280000, 1000

math.randomseed(1)
local function shuffled(make)
  local tables = {}
  for i = 1, COUNT do tables[i] = make() end
  for i = COUNT, 2, -1 do
    local j = math.random(i)
    tables[i], tables[j] = tables[j], tables[i]
  end
  return tables
end

local links = shuffled(function() return { present = true } end)
local metatables = shuffled(function() return { __index = false } end)
for i = 1, COUNT - 1 do
  if i % CHAIN ~= 0 then
    metatables[i].__index = links[i + 1]
    setmetatable(links[i], metatables[i])
  end
end

while true do
  for first = 1, COUNT, CHAIN do local _ = links[first].absent end
end
