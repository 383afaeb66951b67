local kept = {}
debug.sethook(function()
  kept[#kept + 1] = ("x"):rep(100000 + #kept)
end, "", 10)
while true do end
