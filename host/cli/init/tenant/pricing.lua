-- A tenant's plugin. A host can call each function in the table that it returns.
local CENTS_EACH, BULK_COUNT, BULK_PERCENT = 250, 10, 90

local pricing = {}

---@param order { count: integer }
---@return { cents: integer }
function pricing.price(order)
  if math.type(order.count) ~= "integer" or order.count <= 0 then
    error("count must be a positive integer")
  end
  local percent = order.count >= BULK_COUNT and BULK_PERCENT or 100
  return { cents = order.count * CENTS_EACH * percent // 100 }
end

return pricing
