-- Copies the items of a paged API into the key-value store, one run at a time.
local http, json, kv, random, time, url =
  airsstack.http, airsstack.json, airsstack.kv, airsstack.random, airsstack.time, airsstack.url

local RETRIES, LONGEST_WAIT_SECONDS, LOCK_SECONDS = 3, 10, 600

---@param address string
---@return { items: table[], next: any }
local function fetch(address)
  local response = http.request({ url = address })
  for retry = 1, RETRIES do
    if response.status ~= 429 and response.status < 500 then break end
    local wait = tonumber(response.headers["retry-after"] or "") or 2 ^ retry / 4
    time.sleep(math.max(0, math.min(wait, LONGEST_WAIT_SECONDS)))
    response = http.request({ url = address })
  end
  if response.status ~= 200 then error(address .. " answered " .. response.status, 0) end
  return json.decode(response.body)
end

local address = assert(arg[1], "usage: sync.lua URL")

-- The lock expires, in case a limit stops this run before it can let go.
local owner = random.uuid()
assert(kv.compare_and_set("lock", nil, owner, { ttl = LOCK_SECONDS }), "another sync is running")
local _ <close> = setmetatable({}, { __close = function() kv.compare_and_set("lock", owner, nil) end })

local seen, changed = 0, 0
while address do
  local page = fetch(address)
  for _, item in ipairs(page.items) do
    local key, text = "item/" .. item.id, json.encode(item, { strict = true })
    if kv.get(key) ~= text then
      kv.set(key, text)
      changed = changed + 1
    end
    seen = seen + 1
  end
  address = type(page.next) == "string" and url.join(address, page.next) or nil
end
print(("%d items, %d changed"):format(seen, changed))
