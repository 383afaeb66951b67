-- An MCP server on stdio whose tools misbehave on request. It notes each message in `heard`.
local json = airsstack.json

local function text(body, failed)
  return { content = { { type = "text", text = body } }, isError = failed }
end

local tools = {
  echo = function(given) return { content = json.array(), structuredContent = given } end,
  ["say-it"] = function(given) return text(given.text) end,
  picture = function() return { content = { { type = "image", data = "AA==", mimeType = "image/png" } } } end,
  items = function(given)
    local blocks = {}
    for at, item in ipairs(given.texts) do blocks[at] = text(item).content[1] end
    return { content = blocks }
  end,
  fail = function() return text("out of stock", true) end,
  large = function(given) return text(("x"):rep(given.bytes)) end,
  variable = function(given) return text(("it is " .. tostring(os.getenv(given.name))), given.fail) end,
  hang = function() end,
  die = function() os.exit(3) end,
  babble = function() print("this is not JSON") end,
  nonsense = function() return { content = 7 } end,
}

local methods = {
  initialize = function(params)
    local info = { name = "mock", version = "1" }
    return { protocolVersion = params.protocolVersion, capabilities = { tools = {} }, serverInfo = info }
  end,
  ["tools/list"] = function()
    local listed = {}
    for name in pairs(tools) do
      local schema = { type = "object", properties = { tags = { type = "array" } } }
      listed[#listed + 1] = { name = name, description = "The " .. name .. " tool.", inputSchema = schema }
    end
    return { tools = listed }
  end,
  ["tools/call"] = function(params) return tools[params.name](params.arguments) end,
}

for line in io.lines() do
  local heard = assert(io.open("heard", "a"))
  heard:write(line, "\n"):close()
  local message = json.decode(line)
  local result = methods[message.method] and methods[message.method](message.params)
  if result then print(json.encode { jsonrpc = "2.0", id = message.id, result = result }) end
  io.stdout:flush()
end
