local check, time = require("check"), airsstack.time
local BERLIN = "Europe/Berlin"
local tests = {}

---@param start string
---@param span airsstack.Span
---@return string
local function after(start, span) return time.format(time.add(time.parse(start), span, BERLIN), nil, BERLIN) end

function tests.format_shows_the_zone()
  check.equal(time.format(1720000000), "2024-07-03T09:46:40Z")
  check.equal(time.format(1720000000, nil, BERLIN), "2024-07-03T11:46:40+02:00")
  check.equal(time.format(0, "%F %R %Z %z %Q %s", "America/St_Johns"), "1969-12-31 20:30 NST -0330 America/St_Johns 0")
  check.equal(time.format(1720000000, "%R %Z", "Asia/Kathmandu"), "15:31 +0545")
  check.equal(time.format(0, "%R %Z", "Europe/Lisbon"), "01:00 CET")
  check.equal(time.format(0, "%R %Z", "Africa/Abidjan"), "00:00 GMT")
  check.equal(time.format(-4000000000, "%T %Z", BERLIN), "17:46:48 LMT")
end

function tests.parse_uses_the_zone_unless_the_text_has_its_own()
  check.equal(time.parse("03.07.2024 11:46:40", "%d.%m.%Y %T", BERLIN), 1720000000)
  check.equal(time.parse("2024-07-03 11:46:40", nil, BERLIN), 1720000000)
  check.equal(time.parse("1970-01-02", nil, "UTC"), 86400)
  check.equal(time.parse("2024-07-03T09:46:40Z", nil, BERLIN), 1720000000)
  check.equal(time.parse("2024-07-03 18:46:40 Asia/Tokyo", "%F %T %Q", BERLIN), 1720000000)
  check.raises("give a zone", time.parse, "2024-07-03 11:46:40")
end

function tests.a_skipped_time_moves_on_and_a_repeated_one_is_the_first()
  check.equal(time.format(time.parse("2024-03-31T02:30", nil, BERLIN), nil, BERLIN), "2024-03-31T03:30:00+02:00")
  check.equal(time.format(time.parse("2024-10-27T02:30", nil, BERLIN)), "2024-10-27T00:30:00Z")
end

function tests.days_follow_the_calendar_and_hours_the_stopwatch()
  check.equal(after("2024-03-30T12:00:00+01:00", { days = 1 }), "2024-03-31T12:00:00+02:00")
  check.equal(after("2024-03-30T12:00:00+01:00", { hours = 24 }), "2024-03-31T13:00:00+02:00")
  check.equal(after("2024-10-27T02:30:00+01:00", { minutes = 1 }), "2024-10-27T02:31:00+01:00")
  check.equal(after("2024-01-31T00:30:00+01:00", { months = 1 }), "2024-02-29T00:30:00+01:00")
  check.equal(after("2024-02-29T08:00:00+01:00", { years = -1, weeks = 1, days = -1, seconds = 5 }), "2023-03-06T08:00:05+01:00")
  check.equal(time.add(0, { months = 1 }), 31 * 86400)
end

function tests.start_of_is_local_midnight()
  for unit, expected in pairs({ day = "04-03T00:00+02", week = "04-01T00:00+02", month = "04-01T00:00+02", year = "01-01T00:00+01" }) do
    check.equal(time.start_of(time.parse("2024-04-02T23:00:00Z"), unit, BERLIN), time.parse("2024-" .. expected))
  end
  check.equal(time.start_of(time.parse("2024-03-31T12:00:00Z"), "week", BERLIN), time.parse("2024-03-25T00:00+01"))
  -- That day had no midnight there.
  check.equal(time.start_of(time.parse("2018-11-04T15:00:00Z"), "day", "America/Sao_Paulo"), time.parse("2018-11-04T01:00-02"))
end

function tests.bad_input_is_named()
  check.raises("`Mars/Base` is not a known time zone", time.format, 0, nil, "Mars/Base")
  check.raises("is not a known time zone", time.parse, "2024-01-01", nil, "../../etc/passwd")
  check.raises("is not a known time zone", time.add, 0, {}, "Berlin")
  check.raises("unknown option `day`", time.add, 0, { day = 1 })
  check.raises("`days` must be an integer", time.add, 0, { days = 1.5 })
  for _, unit in ipairs({ "years", "weeks", "hours" }) do
    check.raises("out of range", time.add, 0, { [unit] = math.maxinteger })
    check.raises("out of range", time.add, 0, { [unit] = math.mininteger })
  end
  check.raises("`hour` is not a unit", time.start_of, 0, "hour")
  check.raises("from 0 up", time.sleep, -1)
  check.raises("from 0 up", time.sleep, 0 / 0)
end

function tests.a_zone_in_the_text_comes_first()
  check.equal(airsstack.time.parse("2024-01-01T09:00[Asia/Tokyo]", nil, "Europe/Berlin"), 1704067200)
end

return tests
