-- ghost.nudges: factories of `pre_turn` and `on_end_turn` hooks.

local nudges = {}

local function fill(message, values)
  return (message:gsub("{(%w+)}", values))
end

-- A mistake is reported where the agent loads, not on some later turn.
local function expect(factory, options, fields)
  if type(options) ~= "table" then
    error(("%s: expected a table, got %s"):format(factory, type(options)), 3)
  end
  for field, kind in pairs(fields) do
    if type(options[field]) ~= kind then
      error(("%s: `%s` must be a %s"):format(factory, field, kind), 3)
    end
  end
end

function nudges.compose(...)
  local parts = table.pack(...)
  return function(state)
    local texts, temporal, pressure = {}, false, false
    for index = 1, parts.n do
      local said = parts[index] and parts[index](state)
      if type(said) == "table" then
        texts[#texts + 1] = said.text
        temporal = temporal or said.temporal_fired == true
        pressure = pressure or said.context_pressure_fired == true
      elseif type(said) == "string" then
        texts[#texts + 1] = said
      end
    end
    if #texts == 0 then
      return nil
    end
    return {
      text = "<system-reminder>\n" .. table.concat(texts, "\n") .. "\n</system-reminder>",
      temporal_fired = temporal,
      context_pressure_fired = pressure,
    }
  end
end

function nudges.iteration_countdown(rules)
  expect("iteration_countdown", rules, {})
  local known = {}
  for index, rule in ipairs(rules) do
    known[index] = { remaining = rule.remaining or rule[1], message = rule.message or rule[2] }
    expect("iteration_countdown", known[index], { remaining = "number", message = "string" })
  end
  return function(state)
    local best
    for _, rule in ipairs(known) do
      if rule.remaining >= state.remaining and (not best or rule.remaining < best.remaining) then
        best = rule
      end
    end
    return best and fill(best.message, { remaining = state.remaining, iteration = state.iteration })
  end
end

function nudges.temporal(options)
  expect("temporal", options, { after_seconds = "number", messages = "table" })
  return function(state)
    local message = options.messages[math.min((state.temporal_fire_count or 0) + 1, #options.messages)]
    if not message or state.elapsed_seconds < options.after_seconds then
      return nil
    end
    return { text = fill(message, { minutes = math.floor(state.elapsed_seconds / 60) }), temporal_fired = true }
  end
end

function nudges.context_pressure(options)
  expect("context_pressure", options, { threshold_pct = "number", message = "string" })
  return function(state)
    local used, capacity = state.last_input_tokens, state.context_window
    if state.context_pressure_fired or used == 0 or capacity == 0 or used / capacity < options.threshold_pct then
      return nil
    end
    return { text = options.message, context_pressure_fired = true }
  end
end

function nudges.progress_gate(options)
  expect("progress_gate", options, {})
  return function(state)
    local todo = state.todo_summary
    if (state.temporal_fire_count or 0) > 0 or not todo then
      return nil
    elseif todo.total == 0 then
      return options.no_todo
    elseif todo.incomplete > 0 and options.incomplete then
      return fill(options.incomplete, { incomplete = todo.incomplete })
    end
    return nil
  end
end

function nudges.todo_list()
  return function(state)
    return state.todo_text
  end
end

function nudges.tool_count(options)
  expect("tool_count", options, { tool = "string" })
  return function(state)
    local count = state.tool_counts[options.tool] or 0
    if count == 0 or not options.message or (options.min and count >= options.min) then
      return nil
    end
    return fill(options.message, { tool = options.tool, count = count, min = options.min or "" })
  end
end

function nudges.recency(options)
  expect("recency", options, { tool = "string", window = "number", message = "string" })
  return function(state)
    if state.iteration >= options.window and (state.tool_counts[options.tool] or 0) == 0 then
      return options.message
    end
    return nil
  end
end

return nudges
