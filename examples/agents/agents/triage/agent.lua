local nudges = require("ghost.nudges")
local template = require("ghost.template")

local rated = {}

return {
  name = "triage",
  description = "Rates the bug reports in the inbox",
  max_iterations = 6,
  tools = { "file_read", "todo" },

  custom_tools = {
    rate = {
      description = "Record the severity of one report.",
      parameters = {
        type = "object",
        properties = {
          file = { type = "string" },
          severity = { type = "string", enum = { "low", "high" } },
        },
        required = { "file", "severity" },
      },
      handler = function(ctx, args)
        ctx:set("severity:" .. args.file, args.severity)
        rated[#rated + 1] = args.file .. " is " .. args.severity
        return "Recorded."
      end,
    },
    finish = {
      description = "End the triage with a summary.",
      parameters = { type = "object", properties = { summary = { type = "string" } }, required = { "summary" } },
      terminal = true,
      handler = function(_, args)
        return args.summary
      end,
    },
  },

  build = function(ctx, args)
    local messages = ctx:call_tools({ { name = "file_list", args = { path = "inbox" } } })
    table.insert(messages, 1, { role = "user", content = args.prompt })
    return {
      system_prompt = template.render(read_file("prompt.md"), {
        severity = load_skill("severity"),
        runs = ctx:get("runs") or 0,
      }),
      messages = messages,
    }
  end,

  pre_turn = nudges.compose(
    nudges.todo_list(),
    nudges.recency({ tool = "rate", window = 2, message = "You have not rated anything yet." }),
    nudges.iteration_countdown({ { remaining = 2, message = "Rounds left: {remaining}. Call finish." } })
  ),

  on_end_turn = nudges.progress_gate({
    no_todo = "Put the reports on your to-do list.",
    incomplete = "Open items: {incomplete}.",
  }),

  post_completion = function(ctx)
    ctx:set("runs", tostring(tonumber(ctx:get("runs") or 0) + 1))
    if #rated > 0 then
      ctx:spawn_agent("announce", { findings = table.concat(rated, "; ") })
    end
  end,
}
