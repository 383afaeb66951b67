-- Operators and the commonest library functions, on every kind of value and with every number of results.
local guarded = setmetatable({ 1, 2 }, { __metatable = "locked", __len = function() return 5 end,
  __index = function(_, key) return key == 3 and "third" or nil end, __eq = function() return true end,
  __pairs = function() return next, { "paired" } end, __newindex = function() end })
local function samples()
  return table.pack(nil, false, true, 0, 1, 2, -1, -3, 64, 255, 256, 1 << 53, (1 << 53) + 1, math.maxinteger,
    math.mininteger, 0.0, -0.0, 2.0, -2.5, 7.0, 2.0 ^ 53, 2.0 ^ 63, 1 / 0, 0 / 0, "", "#", "2", "abc", "abd", "ab\0",
    ("same"):rep(4), ("same"):rep(4) .. "!", ("same"):rep(12), ("same"):rep(12) .. "!", {}, { 10, 20, 30 },
    setmetatable({ 1 }, {}), guarded, print)
end
local count = samples().n

local operators = {
  function(a, b) return a + b, a - b, a * b, a / b end,
  function(a, b) return a // b, a % b end,
  function(a, b) return a & b, a | b, a ~ b, a << b, a >> b end,
  function(a, b) return a == b, a ~= b, a and b, a or b end,
  function(a, b) return a < b, a <= b, a > b end,
  function(a, b) return a[b] end,
  function(a, b) a[b] = 1 return a[b], #a end,
  function(a, b) local turns = 0 for _ = a, b do turns = turns + 1 if turns > 3 then break end end return turns end,
  function(a, b) local last for at = a, 1, b do if last then return at end last = at end return last end,
  function(a, b) return (math.min(a, b)), (math.max(a, b, 1)), (math.min(2.0, a, b)) end,
  function(a, b) return (string.byte(a, b)), #{ string.byte(a, b) } end,
  function(a, b) return (string.sub("abcdef", a, b)), (string.sub(a, b)) end,
  function(a, b) local x, y = select(a, b, "last") return x, y, (select(a, b, "last")) end,
  function(a, b) return (rawget(a, b)) end,
  function(a, b) table.insert(a, b) return #a, a[#a], (table.remove(a)), #a end,
  function(a, b) return (setmetatable(a, b)), (getmetatable(a)) end,
  function(a, b) return (assert(a, b)), #{ assert(a, b) } end,
}
for left = 1, count do
  for right = 1, count do
    for _, operator in ipairs(operators) do
      local values = samples()
      report(pcall(operator, values[left], values[right]))
    end
  end
  for _, operator in ipairs {
    function(a) return -a, a + 1, a * 2.5, a // 3, a % 3, a % 2.0, a ^ 2 end,
    function(a) return ~a, a >> 1, a << 63, 1 << a, a & 0xff end,
    function(a) return a == 2, a == "abc", a == 2.5, not a, a == nil end,
    function(a) return a < 2, a <= 2, a > 2, a >= -1 end,
    function(a) return #a end,
    function(a) return a[1], a[3], a.len, a:len() end,
    function(a) return (math.floor(a)), (math.abs(a)), (math.sqrt(a)) end,
    function(a) local kind, more = type(a) return kind, more, kind ~= "string" and (getmetatable(a)) end,
    function(a) return (string.char(a)) end,
    function(a) return (string.byte(a)) end,
    function(a) local text = tostring(a) return a == a and not text:find(": ") and text end,
    function(a) local seen = "" for key, value in pairs(a) do seen = seen .. key .. value end return seen end,
    function(a) local seen = "" for key, value, none in ipairs(a) do seen = seen .. key .. value .. tostring(none) end return seen end,
    function(a) local seen = "" for key, value in ipairs(a) do seen = seen .. key .. value end return seen end,
    function(a) return a() end,
  } do
    if samples()[left] ~= print then report(pcall(operator, samples()[left])) end
  end
end

local function give(number) return table.unpack({ 1, 2, 3, 4, 5, 6 }, 1, number) end
local function none() end
local function one() return 1 end
local function six(a, b, c, d, e, f) return a, b, c, d, e, f end
for number = 0, 6 do
  local a, b, c, d, e = give(number)
  report(a, b, c, d, e, six(give(number)))
end
for _, called in ipairs { none, one, setmetatable({}, { __call = one }) } do
  local a, b = called()
  local c, d, e, f = called()
  local g, h, i, j, k = called()
  report(a, b, c, d, e, f, g, h, i, j, k, called())
end
