-- A child, which curates the pages that its parent fetched.

---@type AgentConfig
return {
  name = "survey-notes",
  description = "Files what a survey found",
  tools = { "note_write" },

  custom_tools = {
    tally = {
      description = "What the last curation did.",
      parameters = {},
      handler = function(ctx)
        return ctx:get("tally")
      end,
    },
  },

  build = function(_, args)
    return {
      system_prompt = load_skill("filing"),
      messages = { { role = "user", content = json.decode(args.result).answer } },
    }
  end,

  post_completion = function(ctx)
    ctx:set("tally", json.encode(ctx:curate_web_cache()))
  end,
}
