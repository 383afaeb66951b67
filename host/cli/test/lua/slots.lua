-- Replacing a function for a while.
--
-- Code often keeps a function in a local as it loads. So a field gets one function for good, which
-- passes each call on to whatever stands in at the time.

---@class airsstack.test.Slot
---@field entry function What the field holds.
---@field target? function What `entry` calls.

local slots = {}

---@type table<table, table<any, airsstack.test.Slot>>
local by_owner = setmetatable({}, { __mode = "k" })
---@type function[]
local undoing = {}

---@param owner table
---@param key any
---@return airsstack.test.Slot
local function slot_of(owner, key)
  by_owner[owner] = by_owner[owner] or {}
  local slot = by_owner[owner][key]
  if not slot then
    local function entry(...)
      if not slot.target then error(("nothing stands in for `%s` any more"):format(key), 2) end
      return slot.target(...)
    end
    slot = { entry = entry }
    by_owner[owner][key] = slot
  end
  local present = owner[key]
  if present ~= slot.entry then slot.target = present end
  return slot
end

---Makes a field ready to be replaced later, even for code that copies it before then.
---@param owner table
---@param key any
function slots.prepare(owner, key)
  if owner[key] then rawset(owner, key, slot_of(owner, key).entry) end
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
  local before = slot.target
  undoing[#undoing + 1] = function() slot.target = before end
  slot.target = target
  slots.set(owner, key, slot.entry)
end

function slots.keep()
  undoing = {}
end

function slots.undo()
  for position = #undoing, 1, -1 do undoing[position]() end
  undoing = {}
end

return slots
