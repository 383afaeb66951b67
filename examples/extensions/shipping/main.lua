local ext, env = airsstack.ext, airsstack.env

local BASE_CENTS, CENTS_PER_KILOGRAM = 490, 150
local currency = ext.granted().env.SHIPPING_CURRENCY and env.get("SHIPPING_CURRENCY") or "EUR"
local quotes = 0

ext.on("quote", function(parcel)
  if math.type(parcel.grams) ~= "integer" or parcel.grams <= 0 then
    error("grams must be a positive integer")
  end
  quotes = quotes + 1
  local kilograms = (parcel.grams + 999) // 1000
  return { cents = BASE_CENTS + kilograms * CENTS_PER_KILOGRAM, currency = currency, number = quotes }
end)
