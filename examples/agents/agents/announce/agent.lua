return {
  name = "announce",
  description = "Tells the user what a triage found",

  custom_tools = {
    {
      name = "post",
      description = "Send the announcement.",
      parameters = { { name = "text", type = "string", description = "One sentence.", required = true } },
      terminal = true,
      handler = function(ctx, args)
        if ctx.trigger_session_id then
          ctx:send_to_session(ctx.trigger_session_id, args.text)
        end
        return args.text
      end,
    },
  },

  build = function(_, args)
    return {
      system_prompt = "Call `post` with one sentence about these findings.",
      messages = { { role = "user", content = args.findings or args.prompt } },
    }
  end,
}
