-- Accepts the delivery on stdin if it is signed, recent and new. The argument is its signature
-- header, `t=SECONDS,v1=HEX`, where HEX is the HMAC of `SECONDS.BODY`.
local env, hash, json, kv, proc, stdio, time =
  airsstack.env, airsstack.hash, airsstack.json, airsstack.kv, airsstack.proc, airsstack.stdio, airsstack.time

local TOLERANCE_SECONDS = 300

---@param reason string
local function refuse(reason)
  stdio.error("refused: " .. reason .. "\n")
  proc.exit(1)
end

local secret = env.get("WEBHOOK_SECRET") or ""
assert(secret ~= "", "WEBHOOK_SECRET is not set")
local body = stdio.read()
local sent, signature = (arg[1] or ""):match("^t=(%d+),v1=(%x+)$")
if not sent then refuse("the signature header is malformed") end
if not hash.equal(signature:lower(), hash.hmac_sha256(secret, sent .. "." .. body)) then
  refuse("the signature is wrong")
end
if math.abs(time.now() - tonumber(sent)) > TOLERANCE_SECONDS then refuse("the delivery is not recent") end

-- Remembered for as long as a copy could pass the check above.
local id = json.decode(body).id
if not kv.compare_and_set("seen/" .. id, nil, sent, { ttl = 2 * TOLERANCE_SECONDS + 1 }) then
  refuse("the delivery was seen before")
end
print("accepted " .. id)
