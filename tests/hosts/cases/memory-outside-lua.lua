-- An overlay's values are held outside the Lua heap.
local value = ("x"):rep(1 << 19)
for n = 1, 400 do airsstack.env.set("FILL_" .. n, value) end
