-- An ordinary loop, whose time on the same fuel is what `scattered.lua` is compared with.
local sum = 0
while true do
  for i = 1, 1000 do sum = (sum + i * 3) % 1000003 end
end
