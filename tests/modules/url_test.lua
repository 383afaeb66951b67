local check, url = require("check"), airsstack.url
local tests = {}

function tests.parse_gives_the_normal_form_and_its_parts()
  check.json(url.parse("HTTPS://u:p@Bücher.Example:8443/a/../b c?x=1#top"),
    '{"fragment":"top","host":"xn--bcher-kva.example","href":"https://u:p@xn--bcher-kva.example:8443/b%20c?x=1#top",'
    .. '"password":"p","path":"/b%20c","port":8443,"query":"x=1","scheme":"https","username":"u"}')
  check.json(url.parse("http://[::1]"), '{"host":"[::1]","href":"http://[::1]/","path":"/","port":80,"scheme":"http"}')
end

function tests.join_follows_rfc_3986()
  for reference, expected in pairs({ g = "a/b/c/g", ["../../../g"] = "a/g", ["?y"] = "a/b/c/d;p?y", ["//g"] = "g/" }) do
    check.equal(url.join("http://a/b/c/d;p?q", reference), "http://" .. expected)
  end
end

function tests.any_bytes_survive_encoding()
  check.equal(url.encode("a b+/é~\xff"), "a%20b%2B%2F%C3%A9~%FF")
  check.equal(url.decode("a%20b+%2f%C3%A9~%FF"), "a b+/é~\xff")
end

function tests.queries_keep_text_as_text()
  check.equal(url.encode_query({ q = "a&b=c", tag = { "x", 2 }, on = false, ["a b"] = airsstack.decimal.new("1.50") }),
    "a%20b=1.50&on=false&q=a%26b%3Dc&tag=x&tag=2")
  check.json(url.decode_query("?q=a+b%26&&tag=x&tag=y=z&flag&rate=5%"), '{"flag":"","q":"a b&","rate":"5%","tag":"x"}')
  check.json(url.decode_query("a=1&b=2&a=3", { lists = true }), '{"a":["1","3"],"b":["2"]}')
end

function tests.bad_input_is_named()
  check.raises("`/a` is not a URL", url.parse, "/a")
  check.raises("invalid port", url.join, "http://a", "//b:99999")
  check.raises("longer than 65536 bytes", url.parse, "http://a/" .. ("x"):rep(65536))
  check.raises("the `%` at byte 2", url.decode, "5%2")
  check.raises("give a table by name", url.encode_query, { "a" })
  check.raises("`a` must be a string", url.encode_query, { a = { b = 1 } })
  check.raises("`a` must be a string", url.encode_query, { a = print })
end

function tests.a_float_keeps_every_digit()
  check.equal(airsstack.url.encode_query({ id = 123456789012345.0 }), "id=123456789012345.0")
end

return tests
