-- Formats and conversions, on numbers of every size and on ties.
local values = { 0.0, -0.0, 0.5, 1.5, 2.5, 0.125, 0.375, -0.004, 9.995, 99.5, 999999.5, 1e15, 1e15 - 1, 1e14, 1e-4,
  9.99999e-5, 9.9999999999999995e-5, 1e-5, 2 ^ 53, 2 ^ 63, 1e100, 5e-324, 1 / 0, -1 / 0, 0.1 + 0.2, 99999999999999.5 }
for power = -25, 20 do
  for _, factor in ipairs { 1, 1 - 2 ^ -53, 1 + 2 ^ -52, 5, 9.5 } do values[#values + 1] = tonumber("1e" .. power) * factor end
end
for _ = 1, 2500 do
  values[#values + 1] = (random(1 << 30) * 2.0 ^ 23 + random(1 << 23)) * 2.0 ^ (random(140) - 120) * pick { 1, -1 }
  values[#values + 1] = (random(200000) - 100000) / pick { 2, 8, 10, 100, 1000, 1024 }
end
local flags = { "", "", "", "-", "0", "+", "#", " ", "-0", "00" }
local function format(conversion)
  local precision = random(3) == 0 and "" or "." .. pick { "", 0, 1, 2, 2, 3, 6, 14, 17, 18, 19, 20, 40, 99, 100 }
  return "[%" .. pick(flags) .. pick { "", "", 1, 5, 12, 99, 100 } .. precision .. conversion .. "]"
end
local function try(item, value) report(item, pcall(string.format, item, value)) end

for _, value in ipairs(values) do
  report(tostring(value), value .. "", ("%g %.2f %.0f %.17g"):format(value, value, value, value))
  try(format(pick { "f", "g", "e" }), value)
end
for precision = 0, 21 do
  for power = -24, 16 do
    for _, digits in ipairs { 1, 3, 7, 9.999 } do
      local value = tonumber(digits .. "e" .. power)
      report(("%." .. precision .. "g %." .. precision .. "f"):format(value, value))
    end
  end
end
local others = { 0, 7, -7, 255, 1 << 32, -(1 << 40), math.maxinteger, math.mininteger, 3.0, 3.5, "12", "", "text",
  "a\0b", ("long"):rep(40), true }
for _ = 1, 6000 do try(format(pick { "d", "s", "x", "X", "f", "g", "i" }), pick(others)) end
for _, left in ipairs(others) do
  for _, right in ipairs(others) do
    report(pcall(function() return left .. right, right .. "-" .. left .. left .. right end))
  end
end
