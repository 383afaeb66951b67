-- Lives deep in a skill, and ends through a tool with a JSON Schema.

---@type AgentConfig
return {
  name = "inspect",
  description = "Says whether a piece of work passes",
  tools = { "shell", "file_read" },

  custom_tools = {
    verdict = {
      description = "End with the verdict.",
      parameters = { type = "object", properties = { passes = { type = "boolean" } }, required = { "passes" } },
      terminal = true,
      handler = function(_, args)
        return args
      end,
    },
  },

  build = function(_, args)
    return { system_prompt = "Inspect " .. args.prompt .. "." }
  end,
}
