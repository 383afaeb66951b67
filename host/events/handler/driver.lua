-- Loads an agent's script, and calls its handler. The host checks everything that comes back.
local source, name = ...

-- The script can change any global, so these are taken first.
local error, next, pairs, rawget, setmetatable, tostring, type =
  error, next, pairs, rawget, setmetatable, tostring, type
local compile, protect, protect_with = load, pcall, xpcall
local gsub, huge, number_type, globals = string.gsub, math.huge, math.type, _G
local host, tools, events = airsstack.host, airsstack.tools, airsstack.ctx
local array, encode, NULL = airsstack.json.array, airsstack.json.encode, airsstack.json.null

local MAX_NESTING = 64
local MAX_DELAY = 366 * 86400
local NO_MEMORY = "not enough memory"
local RESULT_FIELDS = { "status", "agent_id", "topic", "note", "capability", "capability_input" }

-- Lua lets a script catch a full heap. A handler may not.
local function unless_out_of_memory(ok, ...)
  if not ok and ... == NO_MEMORY then error(NO_MEMORY, 0) end
  return ok, ...
end
function pcall(...) return unless_out_of_memory(protect(...)) end
function xpcall(...) return unless_out_of_memory(protect_with(...)) end
function load(...) return unless_out_of_memory(compile(...)) end

-- A host's refusal becomes a string that names the script's line.
local function ask(request, ...)
  local ok, answer = unless_out_of_memory(protect(request, ...))
  if ok then return answer end
  -- After a tail call the caller is this file, whose lines mean nothing to a script's author.
  local _, position = protect(error, "", 4)
  error(gsub(position, "^%(events%):.*", "") .. (type(answer) == "userdata" and answer.message or tostring(answer)), 0)
end

local function refuse_assignment(_, key)
  error("cannot assign to `" .. tostring(key) .. "`: the table is read-only", 2)
end

local function read_only(fields)
  return setmetatable({}, {
    __index = fields,
    [NULL] = fields, -- where the encoders look for what a view stands for
    __newindex = refuse_assignment,
    __metatable = false,
    __len = function() return #fields end,
    __pairs = function(view)
      return function(_, key) return next(fields, key) end, view, nil
    end,
  })
end

local function json_of(value)
  local ok, text = protect(encode, value)
  return ok and text
end

-- A copy that has one meaning in JSON.
local function plain(value, depth)
  local kind = type(value)
  if kind == "table" then
    if depth > MAX_NESTING then error("the input nests deeper than 64 tables, or holds itself", 0) end
    local copy, names, items, last = {}, 0, 0, 0
    for key, item in pairs(value) do
      if type(key) == "string" then
        names = names + 1
      elseif number_type(key) == "integer" and key > 0 then
        items = items + 1
        if key > last then last = key end
      else
        error("the input has a key that is neither a string nor a position", 0)
      end
      copy[key] = plain(item, depth + 1)
    end
    if names > 0 and items > 0 then error("the input has a mixed table", 0) end
    if last ~= items then error("the input has a sparse table", 0) end
    return names + items == 0 and json_of(value) == "[]" and array(copy) or copy
  elseif kind == "number" then
    if value ~= value or value == huge or value == -huge then
      error("the input has a number that is not finite", 0)
    end
  elseif kind ~= "nil" and kind ~= "string" and kind ~= "boolean" and not json_of(value) then
    error("the input has a " .. kind, 0)
  end
  return value
end

local host_view = read_only({
  log = function(level, message) ask(host.log, tostring(level), tostring(message)) end,
  audit = function(message) ask(host.audit, tostring(message)) end,
})
local tools_view = read_only({
  call = function(capability, input)
    return (ask(tools.call, capability, ask(plain, input, 1)))
  end,
})

-- The host would take a list of small integers for bytes.
local function as_payload(value)
  if value == nil or type(value) == "string" then return value end
  error("ctx.emit: the payload must be a string or nil, not a " .. type(value), 0)
end

local function ignore(what) host.log("warn", "ctx.emit: ignored " .. what) end

-- Anything but a table is passed over, since a call such as `gsub` leaves a second result there.
-- Options that were meant for another host must not cost the event.
local function as_delay(options)
  if type(options) ~= "table" then return nil end
  for key in pairs(options) do
    if key ~= "delay" then ignore("the option `" .. tostring(key) .. "`; there is only `delay`") end
  end
  local delay = options.delay
  if delay == nil then return nil end
  if type(delay) ~= "number" or delay ~= delay or delay < 0 then
    ignore("`delay`, which must be a number of seconds, 0 or more")
    return nil
  end
  if delay > MAX_DELAY then error("ctx.emit: `delay` is at most 366 days", 0) end
  return delay
end

local function emit(topic, payload, options)
  ask(events.emit, topic, ask(as_payload, payload), ask(as_delay, options))
end

airsstack.host, airsstack.tools, airsstack.ctx = nil
arg, coroutine, debug, dofile, io, loadfile, os, package, rawset, require = nil
root = {}

local function handler_in(holder)
  local found = type(holder) == "table" and holder.on_event
  return type(found) == "function" and found
end

local chunk, syntax_error = load(source, "@" .. name, "t")
local handler = chunk and (handler_in(chunk()) or handler_in(globals) or handler_in(rawget(globals, "root")))

local function deliver(agent_id, event, request, trace, memory)
  if not chunk then return { fault = "syntax", detail = syntax_error } end
  if not handler then return { fault = "missing" } end
  memory.audit = read_only(memory.audit)
  local result = handler(read_only(event), read_only({
    agent_id = agent_id,
    request = read_only(request),
    trace = read_only(trace),
    memory = read_only(memory),
    private_memory_count = memory.private_memory_count,
    global_memory_count = memory.global_memory_count,
    knowledge_count = memory.knowledge_count,
    audit = memory.audit,
    host = host_view,
    tools = tools_view,
    emit = emit,
  }))
  if type(result) ~= "table" then return { fault = "not_a_table", detail = type(result) } end
  local answer = {}
  for index = 1, #RESULT_FIELDS do
    local field = RESULT_FIELDS[index]
    local value = result[field]
    if value ~= nil and type(value) ~= "string" then
      return { fault = "field", detail = "`" .. field .. "` is a " .. type(value) }
    end
    answer[field] = value
  end
  return answer
end

return { deliver = deliver }
