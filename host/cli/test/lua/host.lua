-- The runner loads this first, so that a test finds the root table as a script would.
local host = airsstack.test_runner
airsstack.test_runner = nil
return host
