-- Patterns made of random pieces, malformed ones among them.
local pieces = {
  "a", "b", "c", " ", "1", ".", "%a", "%A", "%d", "%s", "%S", "%w", "%p", "%x", "%u", "%z", "%.", "%%", "%q", "\0", "\200",
  "[ab]", "[^ab]", "[a-c]", "[%d%s]", "[^%w]", "[]a]", "[^]]", "[a-]", "[a-%%]", "[%]]", "[\128-\255]", "[c-a]",
  "*", "*", "+", "+", "-", "-", "?", "?", "(", ")", "()", "(a)", "(.-)", "(%w+)", "(b*)", "^", "$",
  "%b()", "%b''", "%f[%w]", "%f[%W]", "%f[\0]", "%1", "%", "[", "%f", "%b(",
}
local letters = { "a", "a", "a", "b", "b", "c", " ", "1", "A", ".", "(", ")", "'", "]", "%", "-", "^", "\0", "\200" }
local replacements = { "<%0>", "%1", "", function(first) return #tostring(first) end, { a = "A", b = false } }

local function text(from, most)
  local parts = {}
  for index = 1, random(most + 1) do parts[index] = pick(from) end
  return table.concat(parts)
end

local function all(subject, pattern, start)
  local found = {}
  for first, second in subject:gmatch(pattern, start) do found[#found + 1] = shown(first) .. shown(second) end
  return table.concat(found, ",")
end

for _ = 1, 6000 do
  local pattern = text(pieces, 6)
  for _ = 1, 2 do
    local subject, start = text(letters, 14), random(4) == 0 and random(20) - 6 or nil
    report(pattern, subject, pcall(string.find, subject, pattern, start))
    report(pcall(string.match, subject, pattern, start))
    report(pcall(string.gsub, subject, pattern, pick(replacements), random(4) == 0 and random(3) or nil))
    report(pcall(all, subject, pattern, start))
  end
end

-- At the edges of what is compiled, and with the cache turned over while a match is under way.
for count = 26, 70 do
  report(("a"):rep(80):find(("a"):rep(count - 1) .. "."))
  report(pcall(string.match, ("a"):rep(80), ("()"):rep(count // 2) .. ("a+"):rep(count % 7)))
end
report(("k1 k2 k3"):gsub("k(%d)", function(digit)
  for other = 1, 200 do digit:find("[%d]" .. other) end
  return digit
end))
