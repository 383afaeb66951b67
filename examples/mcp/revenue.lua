local shop = airsstack.tools.shop

local function each(list, visit)
  local page = 1
  while page do
    local answer = list { page = page }
    for _, item in ipairs(answer.items) do visit(item) end
    page = answer.next_page
  end
end

local country, cents = {}, {}
each(shop.list_customers, function(customer) country[customer.id] = customer.country end)
each(shop.list_orders, function(order)
  local place = country[order.customer_id]
  if order.status == "paid" then cents[place] = (cents[place] or 0) + order.cents end
end)
print(airsstack.json.encode(cents))
