-- A tenant's plugin: a tenth off from ten items up.
return {
  total = function(order)
    local cents = order.count * airsstack.shop.price(order.item)
    return order.count >= 10 and cents * 9 // 10 or cents
  end,
}
