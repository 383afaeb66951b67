-- Lives in a skill, searches the web under a to-do gate, and spawns a child from its terminal tool.
local nudges = require("ghost.nudges")

---@type AgentConfig
return {
  name = "survey",
  description = "Answers a question from the web",
  max_iterations = 12,
  tools = { "todo", "web_search", "web_fetch" },
  compaction = { keep_window = 4, instructions = "Keep every address." },

  custom_tools = {
    {
      name = "hand_in",
      description = "Give the answer, and the pages that it rests on.",
      parameters = {
        { name = "answer", type = "string", description = "In a sentence.", required = true },
        { name = "pages", type = "array", description = "Each has a url.", items = { type = "object" } },
      },
      terminal = true,
      handler = function(ctx, args)
        ctx:spawn_agent("survey-notes", { result = json.encode(args) })
        return args
      end,
    },
  },

  build = function(ctx, args)
    local messages = ctx:call_tools({ { "knowledge_search", { query = args.prompt } } })
    table.insert(messages, 1, { role = "user", content = args.prompt })
    return { system_prompt = "Plan, read, and hand in.", messages = messages }
  end,

  pre_turn = nudges.compose(
    nudges.todo_list(),
    nudges.temporal({ after_seconds = 600, messages = { "{minutes} minutes have gone." } }),
    nudges.context_pressure({ threshold_pct = 0.75, message = "Room is short." })
  ),
  on_end_turn = nudges.progress_gate({ no_todo = "Plan first.", incomplete = "{incomplete} still open." }),
}
