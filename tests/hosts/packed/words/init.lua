local split = require("words.split")
return function(text)
  local counts = {}
  for word in split(text) do counts[word] = (counts[word] or 0) + 1 end
  return counts
end
