-- Replacing a function for a while.
--
-- Code often keeps a function in a local as it loads. So a field holds an entry, which passes each
-- call on to whatever stands in at the time. A stand-in that calls an entry from before its own gets
-- what that entry stood for, so it can wrap the real function.

---The real function, or one of the stand-ins that lie on top of it.
---@class airsstack.test.Layer
---@field depth integer
---@field target? function
---@field below? airsstack.test.Layer
---@field is_undone? boolean

---@class airsstack.test.Slot
---@field key any
---@field top airsstack.test.Layer
---@field is_prepared? boolean
---@field running table<any, airsstack.test.Layer> By coroutine.

local coroutine = rawget(_G, "coroutine") or {}
local this_thread, status = coroutine.running or function() return "main" end, coroutine.status
local next, setmetatable = next, setmetatable

local slots = {}

---@type table<table, table<any, airsstack.test.Slot>>
local by_owner = setmetatable({}, { __mode = "k" })
---@type function[]
local undoing = {}

local Visit = { __close = function(visit) visit.running[visit.thread] = visit.outer end }

---@param owner table
---@param key any
---@return airsstack.test.Slot
local function slot_of(owner, key)
  by_owner[owner] = by_owner[owner] or {}
  local slot = by_owner[owner][key] or { key = key, top = { depth = 0 }, running = setmetatable({}, { __mode = "k" }) }
  by_owner[owner][key] = slot
  if slot.top.depth == 0 and not slot.is_prepared then slot.top.target = owner[key] end
  return slot
end

---The layer from which a call comes, in this coroutine or in one that has resumed it.
---@param slot airsstack.test.Slot
---@return airsstack.test.Layer?
local function caller_in(slot)
  local own = slot.running[this_thread()]
  if own then return own end
  for thread, layer in next, slot.running do
    if status(thread) == "normal" then return layer end
  end
end

---@param slot airsstack.test.Slot
---@param layer airsstack.test.Layer
---@return function
local function entry_of(slot, layer)
  return function(...)
    while layer.is_undone do layer = layer.below --[[@as airsstack.test.Layer]] end
    local caller = slot.top ~= layer and caller_in(slot)
    local chosen = caller and caller.depth > layer.depth and layer or slot.top
    if not chosen.target then error(("nothing stands in for `%s` any more"):format(slot.key), 2) end
    if chosen.depth == 0 then return chosen.target(...) end
    local running, thread = slot.running, this_thread()
    local _ <close> = setmetatable({ running = running, thread = thread, outer = running[thread] }, Visit)
    running[thread] = chosen
    return chosen.target(...)
  end
end

---Makes a field ready to be replaced later, even for code that copies it before then.
---@param owner table
---@param key any
function slots.prepare(owner, key)
  if not owner[key] then return end
  local slot = slot_of(owner, key)
  slot.is_prepared = true
  rawset(owner, key, entry_of(slot, slot.top))
end

---Sets a field until the test ends.
---@param owner table
---@param key any
---@param value any
function slots.set(owner, key, value)
  local before = rawget(owner, key)
  undoing[#undoing + 1] = function() rawset(owner, key, before) end
  rawset(owner, key, value)
end

---Replaces a function until the test ends.
---@param owner table
---@param key any
---@param target function
function slots.replace(owner, key, target)
  local slot = slot_of(owner, key)
  local layer = { target = target, below = slot.top, depth = slot.top.depth + 1 }
  undoing[#undoing + 1] = function() slot.top, layer.is_undone = layer.below, true end
  slot.top = layer
  slots.set(owner, key, entry_of(slot, layer))
end

function slots.keep()
  undoing = {}
end

function slots.undo()
  for position = #undoing, 1, -1 do undoing[position]() end
  undoing = {}
end

return slots
