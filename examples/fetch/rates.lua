-- Prints an exchange rate, fetching the rates at most once an hour.
--   airsl-wasm run --allow-net HOST:PORT --kv cache.db rates.lua URL CURRENCY
local http, json, kv, time = airsstack.http, airsstack.json, airsstack.kv, airsstack.time
local url, currency = arg[1], arg[2]

local function cached()
  local entry = json.decode(kv.get(url) or "{}")
  return entry.fetched and time.now() - entry.fetched < 3600 and entry.rates
end

local function fetched()
  local response = http.request{ url = url, headers = { accept = "application/json" }, timeout = 20 }
  assert(response.status == 200, "the server answered " .. response.status)
  local rates = json.decode(response.body)
  kv.set(url, json.encode{ fetched = time.now(), rates = rates })
  return rates
end

local rates = cached()
local source = rates and "the cache" or "the server"
rates = rates or fetched()
print(("%s %s, from %s"):format(currency, assert(rates[currency], "no such currency"), source))
