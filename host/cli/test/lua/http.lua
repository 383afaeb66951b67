-- Answering `airsstack.http` with no network.

local show = require("airsstack.test.show")
local slots = require("airsstack.test.slots")

local http, json, url, fs = airsstack.http, airsstack.json, airsstack.url, airsstack.fs
local REQUEST_FIELDS = "method url query headers body json timeout redirects save"
local TYPES = { method = "string", query = "table", headers = "table", timeout = "number", redirects = "boolean",
  save = "string", body = "string", status = "number" }
local CLIENTS_OWN = " host content-length transfer-encoding connection upgrade te trailer "
local ANSWER_FIELDS = "status headers body json error"

slots.prepare(http, "request")
slots.prepare(http, "request_all")

-- Acts as the error object of a module does.
local Failure = {}
function Failure.__tostring(failure) return failure.message end
function Failure.__concat(a, b) return tostring(a) .. tostring(b) end
function Failure.__index(failure, name)
  local method = string[name]
  return method and function(_, ...) return method(failure.message, ...) end
end

---@param fields any
---@param known string
---@param what string
local function check_fields(fields, known, what)
  if type(fields) ~= "table" then error(("%s must be a table, and is %s"):format(what, show.value(fields))) end
  for name in pairs(fields) do
    if not (show.is_name(name) and (" " .. known .. " "):find(" " .. name .. " ", 1, true)) then
      error(("%s has no field %s; it has %s"):format(what, show.value(name), (known:gsub(" ", ", "))))
    end
    local wanted, found = TYPES[name], type(fields[name])
    local converts = wanted == "string" and found == "number" or wanted == "number" and tonumber(fields[name])
    if wanted and found ~= wanted and not converts then error(("`%s` of %s must be a %s"):format(name, what, wanted)) end
  end
end

---The headers by lower-case name, and the body.
---@param message table
---@return table<string, string|string[]>, string?
local function contents(message)
  local headers = {}
  for name, value in pairs(message.headers or {}) do
    headers[name:lower()] = type(value) == "table" and value or tostring(value)
  end
  if message.json == nil then return headers, message.body and tostring(message.body) end
  if message.body then error("give `body` or `json`, not both") end
  headers["content-type"] = headers["content-type"] or "application/json"
  return headers, json.encode(message.json, { strict = true })
end

---Refuses what a real request may not carry.
---@param headers table
local function check_headers(headers)
  for name, value in pairs(headers) do
    local is_text = type(value) == "number" or type(value) == "string" and not value:find("[\0-\8\10-\31\127]")
    if not is_text then error(("the header %s must be one line of text"):format(show.value(name))) end
    if type(name) ~= "string" or not name:find("^[%w!#$%%&'*+.^_`|~-]+$")
      or CLIENTS_OWN:find(" " .. name:lower() .. " ", 1, true) then
      error(("a script cannot set the header %s"):format(show.value(name)))
    end
  end
end

---@param options table
---@return airsstack.test.Request
local function read_request(options)
  check_fields(options, REQUEST_FIELDS, "a request")
  if type(options.url) ~= "string" then error("http.request: `url` is required") end
  local address, query = options.url:match("^[^#]*"), options.query and url.encode_query(options.query) or ""
  if query ~= "" then
    address = address .. (address:find("[?&]$") and "" or address:find("?", 1, true) and "&" or "?") .. query
  end
  check_headers(options.headers or {})
  local headers, body = contents(options)
  local request = { url = address, headers = headers, body = body }
  request.method = (options.method or options.json ~= nil and "POST" or "GET"):upper()
  if body and options.json ~= nil then request.json = json.decode(body) end
  return request
end

---@param routes airsstack.test.Routes
---@param request airsstack.test.Request
---@return airsstack.test.Answer
local function find_answer(routes, request)
  local whole, bare, method = request.url, request.url:match("^[^?]*"), request.method .. " "
  ---@type any
  local answer = type(routes) == "function" and routes
    or routes[method .. whole] or routes[whole] or routes[method .. bare] or routes[bare]
  if type(answer) == "function" then answer = answer(request) end
  if answer == nil then
    local keys = {}
    for key in pairs(type(routes) == "table" and routes or {}) do keys[#keys + 1] = tostring(key) end
    table.sort(keys)
    local hint = keys[1] and "; it has answers for " .. table.concat(keys, ", ") or ""
    error("test.http has no answer for " .. method .. whole .. hint)
  end
  check_fields(answer, ANSWER_FIELDS, "an answer")
  return answer
end

---The response, or else `{ error = … }`.
---@param routes airsstack.test.Routes
---@param requests airsstack.test.Request[]
---@param options table
---@return table
local function exchange(routes, requests, options)
  local request = read_request(options)
  requests[#requests + 1] = request
  local answer = find_answer(routes, request)
  if answer.error then
    local message = ("http.request failed on `%s`: %s"):format(request.url, answer.error)
    return { error = setmetatable({ kind = "io", message = message }, Failure) }
  end
  local headers, body = contents(answer)
  local response = { status = tonumber(answer.status or 200), headers = {}, header_lists = {}, body = body or "" }
  for name, value in pairs(headers) do
    local values = type(value) == "table" and { table.unpack(value) } or { value }
    response.headers[name], response.header_lists[name] = table.concat(values, ", "), values
  end
  if options.save and response.status >= 200 and response.status <= 203 then
    fs.write(options.save, response.body)
    response.saved, response.body = #response.body, ""
  end
  return response
end

---@param routes airsstack.test.Routes
---@return airsstack.test.Request[]
return function(routes)
  if type(routes) ~= "table" and type(routes) ~= "function" then
    error("test.http: give a table of answers by URL, or a function", 2)
  end
  local requests = {}
  slots.replace(http, "request", function(options)
    local response = exchange(routes, requests, options)
    return response.error and error(response.error) or response
  end)
  slots.replace(http, "request_all", function(list)
    local responses = json.array()
    for position, options in ipairs(list) do responses[position] = exchange(routes, requests, options) end
    return responses
  end)
  return requests
end
