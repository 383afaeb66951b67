---@meta
-- What agent.lua can use, for the Lua language server. `airsl-wasm agent types` rewrites this file.

---The text of a file in the workspace. A relative path starts at the agent's folder.
---@param path string
---@return string
function read_file(path) end

---The text of `skills/NAME/skill.md`, less its front matter.
---@param name string
---@return string
function load_skill(name) end

json = {}

---Compact JSON with sorted keys.
---@param value any
---@return string
function json.encode(value) end

---@param text string
---@return any
function json.decode(text) end

---Writes to an output that the host chooses.
function print(...) end

---@class AgentConfig
---@field name string
---@field description string
---@field model? string A model alias.
---@field reasoning_effort? "none"|"minimal"|"low"|"medium"|"high"|"xhigh"
---@field max_iterations? integer Default 50.
---@field tools? string[] Built-in tools to offer.
---@field skills? string[] Skills to offer.
---@field custom_tools? table<string, CustomToolDef>|CustomToolDef[]
---@field compaction? { threshold?: number, mask_preview_chars?: integer, instructions?: string, keep_window?: integer }
---@field build fun(ctx: AgentContext, args: table<string, string>): BuildResult
---@field pre_turn? Nudge
---@field on_end_turn? Nudge
---@field post_completion? fun(ctx: AgentContext)
---@field on_resume? fun(ctx: AgentContext, prompt: string)
---@field should_trigger? fun(ctx: AgentContext): boolean?

---@class BuildResult
---@field system_prompt string
---@field messages? BuildMessage[]

---@class BuildMessage
---@field role "user"|"assistant"|"system"
---@field content string
---@field tool_calls? { id: string, name: string, input: table }[]
---@field tool_results? { tool_use_id: string, content: string, is_error: boolean }[]
---@field model_data? string What the model's server wants back. Leave it as it is.

---@class CustomToolDef
---@field name? string Required in a list of tools.
---@field description string
---@field parameters table|CustomToolParam[] A JSON Schema object, or a list of parameters.
---@field handler fun(ctx: AgentContext, args: table): any
---@field terminal? boolean Whether calling it ends the run.

---@class CustomToolParam
---@field name string
---@field type string
---@field description string
---@field items? table The JSON Schema of a list's items.
---@field enum? any[]
---@field required? boolean

---@class TodoSummary
---@field total integer
---@field completed integer Skipped items count as completed.
---@field incomplete integer

---@class PreTurnState
---@field iteration integer
---@field max_iterations integer
---@field remaining integer
---@field elapsed_seconds integer
---@field tool_counts table<string, integer>
---@field last_input_tokens integer
---@field context_window integer
---@field todo_summary? TodoSummary
---@field todo_text? string
---@field temporal_fire_count integer
---@field context_pressure_fired boolean

---@class NudgeResult
---@field text string
---@field temporal_fired? boolean
---@field context_pressure_fired? boolean

---@alias Nudge fun(state: PreTurnState): string|NudgeResult|nil

---@class AgentContext
---@field session_id string
---@field agent_slug string
---@field trigger_session_id? string
---@field workspace string
---@field system_prompt? string Set during `on_resume`, and writable.
---@field messages? BuildMessage[] Set during `on_resume`. Reading gives a copy: assign it back.
local ctx = {}

---@param key string
---@return string?
function ctx:get(key) end

---@param key string
---@param value string
function ctx:set(key, value) end

---@param key string
function ctx:delete(key) end

---Queues an agent to start after `post_completion`.
---@param name string
---@param args? table<string, string>
function ctx:spawn_agent(name, args) end

---Runs a built-in tool or a custom one.
---@param name string
---@param args? table
---@return string
function ctx:call_tool(name, args) end

---Runs tools, and gives the two messages that record it.
---@param calls ({ name: string, args?: table }|[string, table?])[]
---@return BuildMessage[]
function ctx:call_tools(calls) end

---@param session_id string
---@return { role: string, content: string, created_at: string }[]
function ctx:list_messages(session_id) end

---@param session_id string
---@param time string RFC 3339.
---@return integer
function ctx:count_messages_since(session_id, time) end

---@return { interface: string, session_id: string }[]
function ctx:list_interface_sessions() end

---@param session_id string
---@param content string
function ctx:send_to_session(session_id, content) end

---@param content string
function ctx:notify_active_sessions(content) end

---A conversation as text, without its tool results.
---@param session_id string
---@param since? string RFC 3339.
---@return string
function ctx:filter_transcript(session_id, since) end

---The text of `diary/YYYY-MM-DD.md` for today, in UTC.
---@return string?
function ctx:load_diary_today() end

---Moves the fetched pages that are cited to `references/`, and deletes the others.
---@param session_id? string
---@return { moved: integer, deleted: integer, edges: integer }
function ctx:curate_web_cache(session_id) end

---@class GhostNudges
local nudges = {}

---@param ... Nudge
---@return Nudge
function nudges.compose(...) end

---@param rules { remaining: integer, message: string }[]
---@return Nudge
function nudges.iteration_countdown(rules) end

---@param options { after_seconds: integer, messages: string[] }
---@return Nudge
function nudges.temporal(options) end

---@param options { threshold_pct: number, message: string }
---@return Nudge
function nudges.context_pressure(options) end

---@param options { no_todo: string, incomplete: string }
---@return Nudge
function nudges.progress_gate(options) end

---@return Nudge
function nudges.todo_list() end

---@param options { tool: string, min?: integer, message?: string }
---@return Nudge
function nudges.tool_count(options) end

---@param options { tool: string, window: integer, message: string }
---@return Nudge
function nudges.recency(options) end

---@class GhostTemplate
local template = {}

---@param text string
---@param vars? table<string, any>
---@return string
function template.render(text, vars) end
