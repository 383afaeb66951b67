-- echo '{"grams": 1200}' | airsl-wasm ext fire --ceiling ceiling.toml . quote
local ext, env = airsstack.ext, airsstack.env

local BASE_CENTS, CENTS_PER_KILOGRAM = 490, 150

---@return string
local function currency()
  return ext.granted().env.CURRENCY and env.get("CURRENCY") or "EUR"
end

ext.on("quote", function(parcel)
  if math.type(parcel.grams) ~= "integer" or parcel.grams <= 0 then
    error("grams must be a positive integer")
  end
  local kilograms = (parcel.grams + 999) // 1000
  return { cents = BASE_CENTS + kilograms * CENTS_PER_KILOGRAM, currency = currency() }
end)
