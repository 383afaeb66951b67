-- A template engine with sections, filters and HTML escaping, rendering invoices.
local entities = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }
local filters = {
  upper = string.upper,
  money = function(cents) return string.format("%.2f", cents / 100) end,
  title = function(text) return (text:gsub("(%a)(%w*)", function(first, rest) return first:upper() .. rest end)) end,
  pad = function(number) return ("%05d"):format(number) end,
}

local function split(text, pattern)
  local parts = {}
  for part in text:gmatch(pattern) do table.insert(parts, part:match("^%s*(.-)%s*$")) end
  return parts
end

local function look_up(scope, path)
  for _, name in ipairs(path) do scope = scope and scope[name] end
  return scope
end

local Node = {}
Node.__index = Node
local function class() local made = setmetatable({}, Node) made.__index = made return made end
local Text, Value, Section = class(), class(), class()

function Node:render_children(scope, out)
  for _, child in ipairs(self.children) do child:render(scope, out) end
end

function Text:render(_, out) out[#out + 1] = self.text end

function Value:render(scope, out)
  local value = look_up(scope, self.path)
  for index = 2, #self.steps do value = filters[self.steps[index]](value) end
  out[#out + 1] = tostring(value):gsub('[&<>"]', entities)
end

function Section:render(scope, out)
  local value = look_up(scope, self.path)
  if type(value) == "table" then
    for index, item in ipairs(value) do
      self:render_children(setmetatable({ it = item, index = index }, { __index = scope }), out)
    end
  elseif value then
    self:render_children(scope, out)
  end
end

local function parse(source)
  local open = { setmetatable({ children = {} }, Node) }
  for text, sign, body in (source .. "{{/}}"):gmatch("(.-){{([#/]?)(.-)}}") do
    local children, steps = open[#open].children, split(body, "[^|]+")
    table.insert(children, setmetatable({ text = text }, Text))
    if sign == "#" then
      table.insert(open, setmetatable({ path = split(body, "[^.]+"), children = {} }, Section))
      table.insert(children, open[#open])
    elseif sign == "" then
      table.insert(children, setmetatable({ path = split(steps[1], "[^.]+"), steps = steps }, Value))
    elseif #open > 1 then
      table.remove(open)
    end
  end
  return open[1]
end

local SOURCE = [[
<h1>Invoice {{ number | pad }} for {{ customer.name | title }}</h1>
{{#overdue}}<p class="warning">This invoice is overdue.</p>{{/}}
<table>{{#lines}}
  <tr><td>{{ index }}</td><td>{{ it.name }}</td><td>{{ it.cents | money }} {{ currency | upper }}</td></tr>
{{/}}</table>
<p>Total: {{ total | money }}</p>
]]

local bytes, template = 0, nil
for number = 1, 1500 do
  if number % 10 == 1 then template = parse(SOURCE) end
  local invoice = { number = number, currency = "eur", overdue = number % 3 == 0, lines = {}, total = 0 }
  invoice.customer = { name = "tea & biscuits no. " .. number % 50 }
  for line = 1, number % 9 + 2 do
    invoice.lines[line] = { name = "Item <" .. line .. ">", cents = number * line % 5000 }
    invoice.total = invoice.total + invoice.lines[line].cents
  end
  local out = {}
  template:render_children(invoice, out)
  bytes = bytes + #table.concat(out)
end
print(bytes)
