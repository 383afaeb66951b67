local all = {}
while true do all[#all + 1] = ("x"):rep(1 << 16) end
