local check, base64, hash = require("check"), airsstack.base64, airsstack.hash
local tests = {}

-- The second of each pair is case 2 of RFC 2202 or RFC 4231.
function tests.each_digest_gives_the_known_answers()
  for name, known in pairs({
    md5 = {
      "900150983cd24fb0d6963f7d28e17f72",
      "750c783e6ab0b503eaa86e310a5db738",
    },
    sha1 = {
      "a9993e364706816aba3e25717850c26c9cd0d89d",
      "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79",
    },
    sha256 = {
      "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
      "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
    },
    sha512 = {
      "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
      "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea2505549758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737",
    },
  }) do
    check.equal(hash[name]("abc"), known[1])
    check.equal(hash[name]("abc", { raw = true }), hash.unhex(known[1]:upper()))
    check.equal(hash["hmac_" .. name]("Jefe", "what do ya want for nothing?"), known[2])
  end
end

-- The host takes over at 256 bytes, and takes 64 KiB at a time. The answers are from Python's hashlib.
function tests.large_inputs_give_the_same_digests()
  local text, digests = ("0123456789abcdefghij"):rep(10000), ""
  for _, length in ipairs({ 255, 256, 257, 319, 320, 65535, 65536, 65537, 131136, 200000 }) do
    digests = digests .. hash.sha256(text:sub(1, length))
  end
  check.equal(hash.sha256(digests), "76e62b7238ebdcb3814b6a7ad4d203582769213d9d5e25c3c1d911016e6a2bc9")
  check.equal(hash.hmac_sha256("key", text), "9416de158828bcd76e1f4f4fde32baa5de605a06034d5d34fab495b76f7a64e9")
end

function tests.an_hs256_token_can_be_checked()
  local signed = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiIxMjM0NTY3ODkwIiwibmFtZSI6IkpvaG4gRG9lIiwiaWF0IjoxNTE2MjM5MDIyfQ"
  local signature = "SflKxwRJSMeKKF2QT4fwpMeJf36POk6yJV_adQssw5c"
  local mac = hash.hmac_sha256("your-256-bit-secret", signed, { raw = true })
  check.equal(base64.encode(mac, { url = true }), signature)
  assert(hash.equal(base64.decode(signature .. "=", { url = true }), mac))
  check.equal(airsstack.json.decode(base64.decode(signed:match("%.(.*)"), { url = true })).iat, 1516239022)
end

function tests.equal_needs_every_byte_and_the_length()
  assert(hash.equal("", "") and not hash.equal("ab", "ac") and not hash.equal("ab", "ab\0"))
end

function tests.a_count_from_gsub_is_not_taken_for_options()
  check.equal(hash.sha256(("a-bc"):gsub("-", "")), hash.sha256("abc"))
  check.equal(base64.decode(("Pz8_"):gsub("_", "/")), "???")
end

function tests.bad_input_is_named()
  check.raises("not valid hexadecimal", hash.unhex, "abc")
  check.raises("not valid hexadecimal", hash.unhex, "zz")
  check.raises("bad argument", hash.equal, "a", nil)
  check.raises("unknown option `binary`", hash.md5, "", { binary = true })
  check.raises("not valid base64", base64.decode, "Pz8/", { url = true })
  check.raises("not valid base64", base64.decode, "Pz8_")
end

return tests
