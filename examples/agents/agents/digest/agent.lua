return {
  name = "digest",
  description = "Sums up a conversation that has gone quiet",

  should_trigger = function(ctx)
    return #ctx:list_messages(ctx.trigger_session_id) > 2
  end,

  build = function(ctx, args)
    local lines = { args.prompt }
    for _, message in ipairs(ctx:list_messages(ctx.trigger_session_id or ctx.session_id)) do
      lines[#lines + 1] = message.role .. ": " .. message.content
    end
    return {
      system_prompt = "Sum up this conversation in one sentence.",
      messages = { { role = "user", content = table.concat(lines, "\n") } },
    }
  end,

  post_completion = function(ctx)
    local messages = ctx:list_messages(ctx.session_id)
    ctx:notify_active_sessions(messages[#messages].content)
  end,
}
