-- Gives agent.lua its globals and its `ctx`, and hands the host plain data.
-- This runs in the sandbox beside the agent, so the host trusts nothing that it returns.

local error, next, pcall, rawlen, select, tostring, type = error, next, pcall, rawlen, select, tostring, type
local setmetatable, ipairs, pairs = setmetatable, ipairs, pairs
local concat, utf8_len, tointeger = table.concat, utf8.len, math.tointeger
local fs, native_json, host = airsstack.fs, airsstack.json, airsstack.ghost
local decode_yaml, normalize = airsstack.yaml.decode, airsstack.path.normalize
local MAX_BATCHED_CALLS = 64
local array, to_json, NULL = native_json.array, native_json.encode, native_json.null

package.path = ""
local load_module = require
local MODULES = { ["ghost.nudges"] = true, ["ghost.template"] = true }

os = { clock = os.clock, date = os.date, difftime = os.difftime, time = os.time }
io, debug, package, loadfile, dofile, arg, airsstack.ghost = nil, nil, nil, nil, nil, nil, nil

function require(name)
  if not MODULES[name] then
    error(("module '%s' not found: an agent can require ghost.nudges and ghost.template"):format(name), 2)
  end
  return (load_module(name))
end

-- `string.sub` often cuts a character in two, which should not cost an agent its run.
local function valid_text(text)
  local pieces, from = {}, 1
  while true do
    local length, bad = utf8_len(text, from)
    if length then
      pieces[#pieces + 1] = text:sub(from)
      return from == 1 and text or concat(pieces, "\u{FFFD}")
    end
    pieces[#pieces + 1] = text:sub(from, bad - 1)
    from = bad + 1
  end
end

local function is_decimal(value)
  return type(value) == "userdata" and value ~= NULL and pcall(to_json, value)
end

-- An empty list is told from an empty object only by its mark.
local function marked_as(original, copy)
  return next(original) == nil and to_json(original) == "[]" and array(copy) or copy
end

-- A copy that holds only what JSON can.
local function plain(value, ancestors)
  local kind = type(value)
  if kind == "string" then
    return valid_text(value)
  elseif kind == "boolean" or (kind == "number" and value - value == 0) then
    return value
  elseif kind ~= "table" then
    return is_decimal(value) and value or NULL
  end
  ancestors = ancestors or {}
  if ancestors[value] then
    error("cannot convert a table that contains itself", 0)
  end
  ancestors[value] = true
  local copy, length = {}, rawlen(value)
  for index = 1, length do
    copy[index] = plain(value[index], ancestors)
  end
  if length == 0 then
    for key, item in next, value do
      copy[valid_text(tostring(key))] = plain(item, ancestors)
    end
  end
  ancestors[value] = nil
  return marked_as(value, copy)
end

local function without_nulls(value)
  if value == NULL then
    return nil
  elseif type(value) ~= "table" then
    return value
  end
  -- Filled first and emptied after, so that a list keeps its length across a hole.
  local copy = {}
  for key, item in next, value do
    copy[key] = item
  end
  for key, item in next, value do
    copy[key] = without_nulls(item)
  end
  return copy
end

-- For each tool call of a resumed history, and each copy of one, its number among the stored calls.
local origins = setmetatable({}, { __mode = "k" })

-- Unlike `plain`, it keeps every key, so that a copy can be compared with what it was made from.
local function clone(value, ancestors)
  local kind = type(value)
  if kind == "string" or kind == "number" or kind == "boolean" then
    return value
  elseif kind ~= "table" then
    return is_decimal(value) and value or nil
  end
  ancestors = ancestors or {}
  if ancestors[value] then
    error("cannot convert a table that contains itself", 0)
  end
  ancestors[value] = true
  local copy = {}
  for key, item in next, value do
    copy[key] = clone(item, ancestors)
  end
  ancestors[value], origins[copy] = nil, origins[value]
  return marked_as(value, copy)
end

local function same(left, right)
  if type(left) ~= "table" or type(right) ~= "table" then
    return left == right
  end
  for key, item in next, left do
    if not same(item, right[key]) then
      return false
    end
  end
  for key in next, right do
    if left[key] == nil then
      return false
    end
  end
  return true
end

-- Reworded, a breach of the memory limit would pass for an ordinary error. Lua's own is this string.
local function reraise_if_memory(failure)
  if type(failure) == "userdata" and failure.kind == "memory" or failure == "not enough memory" then
    error(failure, 0)
  end
end

-- Raises a library's failure as a string, at the agent's own line.
local function checked(name, ok, result)
  if ok then
    return result
  end
  reraise_if_memory(result)
  local is_object = type(result) == "userdata"
  local message = (is_object and result.message or tostring(result)):gsub("^ghost%.[%w_]+: ", "")
  if message:sub(1, #name + 2) ~= name .. ": " then
    message = name .. ": " .. message
  end
  -- After a tail call the caller is this file, whose lines mean nothing to an agent's author.
  local _, position = pcall(error, "", 3)
  error(position:gsub("^ghost:.*", "") .. message, 0)
end

local function encode(value)
  return to_json(plain(value))
end

json = {
  encode = encode,
  decode = function(text)
    return checked("json.decode", pcall(function()
      return without_nulls(native_json.decode(text))
    end))
  end,
}

local place

local function expect_string(value)
  if type(value) ~= "string" then
    error("bad argument #1: expected a string, got " .. type(value), 0)
  end
end

local function read_inside(folder, path)
  expect_string(path)
  local whole = path:sub(1, 1) == "/" and path or folder .. "/" .. path
  local resolved, real = pcall(fs.canonicalize, whole)
  local prefix = place.workspace:gsub("/?$", "/", 1)
  -- The workspace is always granted, less the host's data, and the grant that a refusal advises would not help.
  if not resolved and (real.kind ~= "denied" or normalize(whole):find(prefix .. ".agent-data/", 1, true) == 1) then
    error(real, 0)
  end
  if not resolved or real:sub(1, #prefix) ~= prefix then
    error(("`%s` lies outside the workspace"):format(path), 0)
  end
  return (fs.read(real):gsub("^\u{FEFF}", ""))
end

local function exists(path)
  -- A path that may not be looked at is left for the read to refuse.
  local ok, found = pcall(fs.exists, place.workspace .. "/" .. path)
  return ok and found
end

-- Gives the text, and the front matter if there is any.
local function read_skill(name)
  expect_string(name)
  local lower, upper = "skills/" .. name .. "/skill.md", "skills/" .. name .. "/SKILL.md"
  local text = read_inside(place.workspace, not exists(lower) and exists(upper) and upper or lower)
  -- After a blank line, `---` is a rule unless a field follows it.
  local start = text:match("^()%-%-%-[ \t\r]*\n") or text:match("^%s+()%-%-%-[ \t\r]*\n[%w_-]+ *:")
  if not start then
    return text
  end
  local first, last = (text .. "\n"):find("\n%-%-%-[ \t\r]*\n[\r\n]*", start)
  return last and text:sub(last + 1) or text, first and text:sub(start, first)
end

function read_file(path)
  return checked("read_file", pcall(read_inside, place.folder, path))
end

function load_skill(name)
  return checked("load_skill", pcall(read_skill, name))
end

local function unwrap(name, ok, reply)
  if ok and not reply.error then
    return reply.value
  end
  return checked("ctx:" .. name, false, ok and reply.error or reply)
end

local function ask(name, ...)
  return unwrap(name, pcall(host[name], ...))
end

local methods = {}

function methods.set(key, value)
  -- The host would take a list of small integers for bytes.
  if type(value) ~= "string" and type(value) ~= "number" then
    return checked("ctx:set", false, "bad argument #2: expected a string, got " .. type(value))
  end
  return ask("set", plain(key), tostring(value))
end

local ctx, handlers, running = {}, {}, {}

local function handle(name, args)
  running[name] = true
  local _ <close> = setmetatable({}, { __close = function() running[name] = nil end })
  local result = handlers[name](ctx, args)
  if result == nil then
    return ""
  end
  return type(result) == "string" and valid_text(result) or encode(result)
end

-- Gives what `pcall` would. A handler that calls its own name gets the built-in tool that it hides.
local function try_tool(name, args)
  local has_handler = handlers[name] ~= nil and not running[name]
  local ok, reply = pcall(host.call_tool, plain(name), plain(args or {}), has_handler)
  if not ok or reply.error then
    return false, ok and reply.error or reply
  elseif type(reply.value) ~= "string" then
    return pcall(handle, name, clone(args or {}))
  end
  return true, reply.value
end

function methods.call_tool(name, args)
  return checked("ctx:call_tool", try_tool(name, args))
end

function methods.call_tools(calls)
  if type(calls) ~= "table" or #calls > MAX_BATCHED_CALLS then
    return checked("ctx:call_tools", false, ("give a list of at most %d calls"):format(MAX_BATCHED_CALLS))
  end
  local asked, results = {}, {}
  for index, call in ipairs(calls) do
    local name = type(call) == "table" and (call.name or call[1])
    if type(name) ~= "string" then
      return checked("ctx:call_tools", false, ("call %d has no name"):format(index))
    end
    asked[index] = { id = "build_" .. index - 1, name = name, input = clone(call.args or call[2] or {}) }
  end
  for index, call in ipairs(asked) do
    local ok, result = try_tool(call.name, call.input)
    if not ok then
      reraise_if_memory(result)
      result = "Error: " .. (type(result) == "userdata" and result.message or tostring(result))
    end
    results[index] = { tool_use_id = call.id, content = result, is_error = not ok }
  end
  return {
    { role = "assistant", content = "", tool_calls = asked },
    { role = "user", content = "", tool_results = results },
  }
end

local function plain_arguments(...)
  local arguments = { ... }
  for index = 1, select("#", ...) do
    arguments[index] = plain(arguments[index])
  end
  return arguments
end

for _, name in ipairs({
  "get", "delete", "spawn_agent", "list_messages", "count_messages_since",
  "list_interface_sessions", "send_to_session", "notify_active_sessions",
}) do
  methods[name] = function(...)
    return ask(name, table.unpack(plain_arguments(...)))
  end
end

local function added_method(name)
  return function(...)
    return unwrap(name, pcall(host.added_method, name, plain_arguments(...)))
  end
end

local READ_ONLY = { session_id = true, agent_slug = true, trigger_session_id = true, workspace = true }
local resuming = {}

setmetatable(ctx, {
  __metatable = false,
  -- Lists every member, with false for one that is nil.
  __pairs = function()
    local members = { system_prompt = resuming.system_prompt or false, messages = ctx.messages or false }
    for _, names in ipairs({ READ_ONLY, methods }) do
      for name in next, names do
        members[name] = ctx[name] or false
      end
    end
    return next, members
  end,
  __index = function(_, key)
    if READ_ONLY[key] then
      return place[key]
    elseif key == "system_prompt" or key == "messages" then
      return clone(resuming[key])
    end
    local method = methods[key] or added_method(key)
    return function(self, ...)
      if self ~= ctx then
        error(("call it with a colon: ctx:%s(...)"):format(key), 2)
      end
      return method(...)
    end
  end,
  __newindex = function(_, key, value)
    if key ~= "system_prompt" and key ~= "messages" then
      error(("ctx.%s is read-only"):format(key), 2)
    end
    resuming[key] = clone(value)
    resuming.replaced = resuming.replaced or key == "messages"
  end,
})

local function evaluate(given)
  place = given
  local result = load_module("entry")
  if type(result) ~= "table" then
    error("the file must return a table", 0)
  end
  return result
end

local function whole(value)
  return type(value) == "number" and tointeger(value) or value
end

-- Functions cross as their type's name, so that one is never mistaken for nil.
local function answer(value)
  return { type = type(value), value = plain(value) }
end

local driver, agent = {}, nil

local function describe_tools(definitions)
  if definitions ~= nil and type(definitions) ~= "table" then
    error("`custom_tools` must be a table", 0)
  end
  local tools = {}
  for key, tool in pairs(definitions or {}) do
    local name = type(key) == "string" and key or type(tool) == "table" and tool.name
    if type(tool) ~= "table" or type(name) ~= "string" then
      error(("custom tool %s must be a table, with a `name` if it is in a list"):format(key), 0)
    elseif type(tool.handler) ~= "function" then
      error(("custom tool `%s` needs a `handler` function"):format(name), 0)
    end
    handlers[name] = tool.handler
    tools[#tools + 1] = {
      name = name,
      position = math.type(key) == "integer" and key or nil,
      description = tool.description,
      parameters = tool.parameters,
      terminal = tool.terminal,
    }
  end
  return tools
end

function driver.load(given)
  agent = evaluate(given)
  local config = { custom_tools = describe_tools(agent.custom_tools) }
  for _, field in ipairs({ "name", "description", "model", "max_iterations", "tools", "skills", "compaction" }) do
    if type(agent[field]) == "function" then
      error(("`%s` cannot be a function"):format(field), 0)
    end
    config[field] = whole(agent[field])
  end
  if type(config.compaction) == "table" then
    config.compaction = {}
    for key, value in next, agent.compaction do
      config.compaction[key] = whole(value)
    end
  end
  config.reasoning_effort = type(agent.reasoning_effort) == "string" and agent.reasoning_effort or nil
  for _, hook in ipairs({ "build", "pre_turn", "on_end_turn", "post_completion", "on_resume", "should_trigger" }) do
    if agent[hook] and type(agent[hook]) ~= "function" then
      error(("`%s` must be a function, not a %s"):format(hook, type(agent[hook])), 0)
    end
    config["has_" .. hook] = type(agent[hook]) == "function"
  end
  return plain(config)
end

function driver.crontab(given)
  local entries = {}
  for key, entry in pairs(evaluate(given)) do
    if math.type(key) ~= "integer" or type(entry) ~= "table" then
      error("the file must return a list of tables", 0)
    end
    entries[#entries + 1] = { position = key, run = entry.run, cron = entry.cron, idle_minutes = whole(entry.idle_minutes) }
  end
  return plain(entries)
end

function driver.build(args)
  return plain((agent.build(ctx, args)))
end

function driver.pre_turn(state)
  return answer((agent.pre_turn(state)))
end

function driver.on_end_turn(state)
  return answer((agent.on_end_turn(state)))
end

function driver.post_completion()
  agent.post_completion(ctx)
end

function driver.should_trigger()
  return agent.should_trigger(ctx) ~= false
end

local function each_call(messages, visit)
  for at, message in ipairs(type(messages) == "table" and messages or {}) do
    local calls = type(message) == "table" and message.tool_calls
    for index, call in ipairs(type(calls) == "table" and calls or {}) do
      if type(call) == "table" then
        visit(call, at, index)
      end
    end
  end
end

function driver.on_resume(prompt, system_prompt, messages)
  local inputs, count, by_id = {}, 0, {}
  each_call(messages, function(call)
    count = count + 1
    origins[call], inputs[count] = count, call.input
    local numbers = by_id[call.id] or {}
    by_id[call.id], numbers[#numbers + 1] = numbers, count
  end)

  resuming = { system_prompt = system_prompt, messages = messages }
  agent.on_resume(ctx, prompt)
  local left = resuming
  resuming = {}
  if not left.replaced then
    return plain({ system_prompt = left.system_prompt })
  end

  -- Lua has no null, empty list or 64-bit unsigned integer, so the host puts back unedited inputs.
  local unedited = {}
  each_call(left.messages, function(call, at, index)
    -- Ids can repeat, so they only serve for a call that the hook has rebuilt.
    for _, number in ipairs(origins[call] and { origins[call] } or by_id[call.id] or {}) do
      if same(inputs[number], call.input) then
        unedited[#unedited + 1], call.input = { at - 1, index - 1, number - 1 }, nil
        return
      end
    end
  end)
  return plain({ system_prompt = left.system_prompt, messages = left.messages or {}, unedited = unedited })
end

driver.tool = handle

function driver.skill(name)
  return checked("load_skill", pcall(read_skill, name))
end

function driver.describe_skill(name)
  local ok, failure, front = pcall(read_skill, name)
  if not ok then
    return checked(("skill `%s` cannot be read"):format(name), false, failure)
  end
  local parsed, fields = pcall(decode_yaml, front or "")
  local description = parsed and type(fields) == "table" and fields.description
  -- People often write `description: Use when: ...`, which is not YAML.
  description = description or (front or ""):match("\ndescription:([^\n]*)")
  return type(description) == "string" and valid_text(description) or ""
end

return driver
