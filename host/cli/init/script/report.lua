local report = {}

---@param orders { item: string, cents: integer }[]
---@return { date: string, totals: table<string, integer> }
function report.summarize(orders)
  local totals = {}
  for position, order in ipairs(orders) do
    if math.type(order.cents) ~= "integer" then
      error(("order %d has no price"):format(position))
    end
    totals[order.item] = (totals[order.item] or 0) + order.cents
  end
  return { date = airsstack.time.format(airsstack.time.now(), "%Y-%m-%d"), totals = totals }
end

return report
