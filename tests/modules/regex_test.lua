local check, regex = require("check"), airsstack.regex
local tests = {}

function tests.locate_walks_two_long_texts_in_turn()
  local texts, starts, count = { ("abc,12 "):rep(60000), ("é,34 "):rep(60000) }, { 1, 1 }, 0
  while starts[1] do
    for which, text in ipairs(texts) do
      local _, last = regex.locate([[\d+]], text, starts[which])
      starts[which], count = last and last + 1, count + (last and 1 or 0)
    end
  end
  check.equal(count, 120000)
end

function tests.a_text_that_is_not_utf8_is_refused_every_time()
  for _ = 1, 50 do
    assert(regex.is_match("a", ("a"):rep(100)))
    collectgarbage()
    local text = ("a"):rep(99) .. "\xff"
    check.raises("invalid utf-8", regex.locate, "a", text)
    check.raises("invalid utf-8", regex.locate, "a", text)
  end
end

return tests
