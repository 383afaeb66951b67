---@meta airsstack.test
-- The library of `airsl-wasm test`, for the Lua language server. `airsl-wasm types` writes this file.

---@class airsstack.test.Request
---@field method string
---@field url string With its query.
---@field headers table<string, string> By lower-case name.
---@field body? string
---@field json? any The value, if the request gave one as `json`.

---@class airsstack.test.Answer
---@field status? integer By default 200.
---@field headers? table<string, string|string[]>
---@field body? string
---@field json? any A value to answer with, as JSON.
---@field error? string Fails the request with these words, as a broken connection would.

---@alias airsstack.test.Responder fun(request: airsstack.test.Request): airsstack.test.Answer?
---@alias airsstack.test.Routes table<string, airsstack.test.Answer|airsstack.test.Responder>|airsstack.test.Responder

---@class airsstack.test.Clock
---@field advance fun(seconds: number) Moves the clock on.
---@field elapsed fun(): number The seconds by which it has moved, sleeps included.

local test = {}

---Fails unless the values are equal. Tables are compared by their contents.
---@param actual any
---@param expected any
---@param message? string
function test.equal(actual, expected, message) end

---Fails if `test.equal` would pass.
---@param actual any
---@param unwanted any
---@param message? string
function test.not_equal(actual, unwanted, message) end

---Fails unless the numbers differ by at most `tolerance`.
---@param actual number
---@param expected number
---@param tolerance number
---@param message? string
function test.near(actual, expected, tolerance, message) end

---Fails unless `action` raises an error that contains the expected text, or has the expected fields.
---@param action function
---@param expected? string|table
---@return any error
function test.raises(action, expected) end

---Runs `action`, and fails if it used more than `limit` fuel. Under `--coverage` it does not fail.
---@param limit number
---@param action function
---@return integer used
function test.within_fuel(limit, action) end

---Stands in for a function under `airsstack`, such as `"billing.charge"`, or for one in any table.
---@param name string
---@param replacement? function
---@return any[][] calls The arguments of each call so far.
---@overload fun(owner: table, key: any, replacement?: function): any[][]
function test.stub(name, replacement) end

---Answers the requests of `airsstack.http`. A key is `"URL"` or `"METHOD URL"`.
---@param routes airsstack.test.Routes
---@return airsstack.test.Request[] requests Those made so far.
function test.http(routes) end

---Stops the clocks at `start`. `time.sleep` then moves them on, and does not wait.
---@param start? number|string Unix seconds or RFC 3339. By default 0.
---@return airsstack.test.Clock
function test.clock(start) end

---Sends an event to the extension of `--extension`, and gives its handler's result.
---@param event string
---@param payload? any
---@return any
function test.fire(event, payload) end

return test
