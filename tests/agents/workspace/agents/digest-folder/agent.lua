-- Calls the shell from `build`, and picks lines out of what it gives.

---@type AgentConfig
return {
  name = "digest-folder",
  description = "Turns a folder of references into notes",
  reasoning_effort = "minimal",
  tools = { "shell", "file_read", "knowledge_search", "note_write" },
  skills = { "filing" },

  build = function(ctx, args)
    local function sh(command)
      return ctx:call_tool("shell", { command = command, directory = "references/" .. args.folder, timeout_ms = 60000 })
    end
    local bytes = sh("cat *.md | wc -c"):match("\n%s*(%d+)\n")
    return {
      system_prompt = load_skill("filing"),
      messages = { { role = "user", content = bytes .. " bytes in all.\n" .. sh("cat *.md") } },
    }
  end,
}
