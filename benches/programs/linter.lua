-- A lexer, a parser and a check for unused and undefined names, on a small language.
local byte, sub = string.byte, string.sub
local keywords = { let = true, fn = true, ["if"] = true, ["while"] = true, ["return"] = true }
local precedence = { ["<"] = 1, [">"] = 1, ["+"] = 2, ["-"] = 2, ["*"] = 3, ["/"] = 3 }

local function is_digit(code) return code ~= nil and code >= 48 and code <= 57 end
local function is_letter(code) return code ~= nil and (code >= 97 and code <= 122 or code == 95) end

local function lex(source)
  local tokens, at, line = {}, 1, 1
  while at <= #source do
    local code, start, kind = byte(source, at), at, nil
    at = at + 1
    if code == 10 then
      line = line + 1
    elseif code == 35 then
      at = source:find("\n", at, true)
    elseif is_digit(code) then
      while is_digit(byte(source, at)) do at = at + 1 end
      kind = "number"
    elseif is_letter(code) then
      while is_letter(byte(source, at)) or is_digit(byte(source, at)) do at = at + 1 end
      kind = "name"
    elseif code ~= 32 then
      kind = string.char(code)
    end
    if kind then
      local text = sub(source, start, at - 1)
      tokens[#tokens + 1] = { kind = keywords[text] and text or kind, text = text, line = line }
    end
  end
  tokens[#tokens + 1] = { kind = "}", line = line }
  return tokens
end

local Parser = {}
Parser.__index = Parser

local function node(tag, token, ...) return { tag = tag, line = token.line, name = token.text, ... } end

function Parser:peek() return self.tokens[self.at] end

function Parser:accept(kind)
  local token = self:peek()
  if token.kind ~= kind then return nil end
  self.at = self.at + 1
  return token
end

function Parser:expect(kind) return self:accept(kind) or error(("line %d: `%s` is expected"):format(self:peek().line, kind)) end

function Parser:list(item)
  local items = {}
  while not self:accept(")") do
    table.insert(items, item(self))
    self:accept(",")
  end
  return items
end

function Parser:expression(least)
  local token = self:accept("number") or self:expect("name")
  local left = node(token.kind, token)
  if self:accept("(") then left = node("call", token, left, table.unpack(self:list(Parser.expression))) end
  while (precedence[self:peek().kind] or 0) > (least or 0) do
    local operator = self:expect(self:peek().kind)
    left = node("operator", operator, left, self:expression(precedence[operator.kind]))
  end
  return left
end

function Parser:block()
  local block = node("block", self:peek())
  while not self:accept("}") do
    local token, statement = self:peek(), nil
    if self:accept("let") then
      statement = node("let", self:expect("name"), self:expect("=") and self:expression())
    elseif self:accept("fn") then
      statement = node("fn", self:expect("name"))
      statement.parameters = self:expect("(") and self:list(function(parser) return node("let", parser:expect("name")) end)
      statement[1] = self:expect("{") and self:block()
    elseif self:accept("if") or self:accept("while") then
      statement = node(token.kind, token, self:expression(), self:expect("{") and self:block())
    else
      statement = node(self:accept("return") and "return" or "do", token, self:expression())
    end
    block[#block + 1] = statement
  end
  return block
end

local function check(tree, outer, report)
  local scope = outer
  if tree.tag == "block" or tree.tag == "fn" then scope = setmetatable({}, { __index = outer }) end
  if tree.tag == "name" then
    local variable = scope[tree.name]
    if variable then variable.uses = (variable.uses or 0) + 1 else report(tree, "is not defined") end
  end
  if tree.parameters then
    for _, parameter in ipairs(tree.parameters) do scope[parameter.name] = parameter end
  end
  for _, child in ipairs(tree) do check(child, scope, report) end
  if tree.tag == "let" or tree.tag == "fn" then outer[tree.name] = tree end
  if scope ~= outer then
    for _, variable in pairs(scope) do
      if not variable.uses then report(variable, "is never used") end
    end
  end
end

local pieces = {}
for number = 1, 150 do
  pieces[number] = ([[
# Adds up the charges of one account.
fn total_@(count, price, spare) {
  let sum = count * price + @
  while sum < limit * 2 { let step = sum / 3 - count  record(step, sum, total_1(sum, 4, 5)) }
  if sum > 100 { return sum - discount_@ }
  return sum
}
]]):gsub("@", number)
end
local source, bytes = table.concat(pieces), 0
for _ = 1, 6 do
  local findings = {}
  check(setmetatable({ tokens = lex(source), at = 1 }, Parser):block(), {}, function(place, problem)
    table.insert(findings, { line = place.line, text = ("`%s` %s"):format(place.name, problem) })
  end)
  table.sort(findings, function(a, b) return a.line < b.line or a.line == b.line and a.text < b.text end)
  for index, finding in ipairs(findings) do bytes = bytes + index * #(finding.line .. ": " .. finding.text) end
end
print(bytes)
