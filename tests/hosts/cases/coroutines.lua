local squares = coroutine.wrap(function()
  for n = 1, 3 do pcall(coroutine.yield, n * n) end
end)
local failing = coroutine.create(function() error("inside", 0) end)
return { squares(), squares(), squares(), select(2, coroutine.resume(failing)), coroutine.status(failing) }
