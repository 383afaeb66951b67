-- Sends a string every way that it can cross, and gives the digest of what Lua saw.
local digest = airsstack.hash.sha256
return {
  carry = function(text)
    return text, digest(text), airsstack.host.echo(text), { [text] = text }
  end,
  raise = function(text) error { text } end,
  same = function(...) return ... end,
}
