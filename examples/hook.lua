-- A tool hook that blocks force pushes with exit code 2. It needs no grant.
--
--   echo '{"tool_input":{"command":"git push -f"}}' | airsl-wasm run examples/hook.lua
local input = airsstack.hook.payload().tool_input or {}

if airsstack.regex.is_match([[\bgit\s+push\b.*\s(-f|--force)\b]], input.command or "") then
  airsstack.stdio.error("blocked: a force push rewrites shared history\n")
  airsstack.proc.exit(2)
end
