debug.sethook(function()
  while true do pcall(function() while true do end end) end
end, "l")
return "unreached"
