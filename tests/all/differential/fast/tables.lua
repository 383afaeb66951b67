-- Tables that grow and shrink at random. `with_names` is set where the order of string keys can be compared.
local function layout(subject)
  local keys = {}
  for key in pairs(subject) do keys[#keys + 1] = tostring(key) end
  return table.concat(keys, " ")
end

for round = 1, 600 do
  local subject = pick { {}, { 1, 2, 3 }, { 1, nil, 3, nil, 5 }, { [0] = 0 }, with_names and { x = 1, y = 2, z = nil } or {} }
  local share_of_names = with_names and round % 4 or 0
  for _ = 1, random(120) do
    local step = random(12)
    if random(3) < share_of_names then subject["k" .. random(90)] = step > 0 and step or nil
    elseif step < 4 then subject[#subject + 1] = step
    elseif step < 7 then table.insert(subject, step)
    elseif step == 7 then table.remove(subject)
    elseif round % 3 == 0 then subject[random(40)] = step > 9 and step or nil
    elseif round % 7 == 0 then subject[random(9) + 0.5] = step
    end
  end
  report(#subject, layout(subject))
  for key in pairs(subject) do
    if random(3) == 0 then subject[key] = nil end
    if random(200) == 0 then collectgarbage() end
  end
  report(#subject, layout(subject))
end

for size = 0, 300, 7 do
  local numbers, words, calls = {}, {}, 0
  for index = 1, size do
    numbers[index] = random(2) == 0 and random(50) or random(100) / 2
    words[index] = ("w"):rep(random(24)) .. random(30)
  end
  table.sort(words)
  table.sort(numbers, function(a, b) calls = calls + 1 return a > b end)
  report(calls, table.concat(numbers, ","), table.concat(words, ","))
end
