-- Runs on an idle entry, reads another conversation, and lists tools by their older names.
local template = require("ghost.template")

---@type AgentConfig
return {
  name = "look-back",
  description = "Keeps what a quiet conversation has taught",
  tools = { "knowledge_search", "read_file", "write_file", "file_edit", "run_shell_command", "note_write" },
  skills = { "filing" },

  should_trigger = function(ctx)
    return ctx:count_messages_since(ctx.trigger_session_id, ctx:get("seen") or "2000-01-01T00:00:00Z") > 0
  end,

  build = function(ctx)
    local talk = ctx:filter_transcript(assert(ctx.trigger_session_id, "give --trigger"), ctx:get("seen"))
    return {
      system_prompt = template.render(read_file("prompt.md"), { today = os.date("!%F") }) .. load_skill("filing"),
      messages = { { role = "user", content = ("Diary: %s\n%s"):format(ctx:load_diary_today() or "empty", talk) } },
    }
  end,

  post_completion = function(ctx)
    ctx:curate_web_cache(ctx.trigger_session_id)
    ctx:set("seen", airsstack.time.format(os.time()))
  end,
}
