local check, random = require("check"), airsstack.random
local tests = {}

function tests.bytes_gives_as_many_as_asked_for()
  for _, count in ipairs({ 0, 1, 9, 65536 }) do check.equal(#random.bytes(count), count) end
  assert(random.bytes(19) ~= random.bytes(19))
  check.raises("from 0 to 65536", random.bytes, 65537)
  check.raises("from 0 to 65536", random.bytes, -1)
end

function tests.uuids_are_of_version_4_and_differ()
  local seen = {}
  for _ = 1, 100 do
    local uuid = random.uuid()
    assert(#uuid == 36 and uuid:match("^%x+%-%x+%-4%x+%-[89ab]%x+%-%x+$") and not seen[uuid], uuid)
    seen[uuid] = true
  end
end

return tests
