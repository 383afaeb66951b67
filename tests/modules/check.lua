-- Assertions for the tests in this directory.
local check = {}

---@param actual any
---@param expected any
function check.equal(actual, expected)
  if actual ~= expected or math.type(actual) ~= math.type(expected) then
    error(("got %q, not %q"):format(tostring(actual), tostring(expected)), 2)
  end
end

---@param value any
---@param expected string The value as compact JSON.
function check.json(value, expected)
  local actual = airsstack.json.encode(value)
  if actual ~= expected then error(("got %s, not %s"):format(actual, expected), 2) end
end

---@param fragment string
---@param action function
---@param ... any
function check.raises(fragment, action, ...)
  local finished, cause = pcall(action, ...)
  if finished or not tostring(cause):find(fragment, 1, true) then
    error(("got %s, not an error with %q"):format(tostring(cause), fragment), 2)
  end
end

return check
