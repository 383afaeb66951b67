-- Prices the order on stdin by the rules in a TOML file.
local decimal, fs, json, stdio, time, toml =
  airsstack.decimal, airsstack.fs, airsstack.json, airsstack.stdio, airsstack.time, airsstack.toml

local rules = toml.decode(fs.read(assert(arg[1], "usage: pricing.lua RULES.toml <ORDER.json")))
local order = json.decode(stdio.read())

---@param quantity integer
---@return airsstack.Decimal
local function best_discount(quantity)
  local best = decimal.new(0)
  for _, discount in ipairs(rules.discounts) do
    local rate = decimal.new(discount.rate)
    if quantity >= discount.from_quantity and rate > best then best = rate end
  end
  return best
end

local net = decimal.new("0.00")
for _, line in ipairs(order.lines) do
  local price = rules.prices[line.item] or error(("there is no price for %q"):format(line.item), 0)
  assert(math.type(line.quantity) == "integer" and line.quantity > 0, "a quantity is a whole number from 1")
  net = net + (decimal.new(price) * line.quantity * (1 - best_discount(line.quantity))):round(2)
end
local tax = (net * rules.tax):round(2)
local due = time.add(time.parse(order.placed), { days = rules.days_to_pay }, rules.zone)

print(json.encode({ net = net, tax = tax, total = net + tax, due = time.format(due, nil, rules.zone) }))
