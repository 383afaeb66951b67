return function(count)
  if count < 0 then
    error("a negative count")
  end
  return count * 250
end
