-- Keeps an outbox where a real one would call a mail service.
airsstack.ext.on("send", function(mail)
  -- A repeated delivery has the same request id, so it makes no second mail.
  local id = airsstack.capability.request().request_id
  airsstack.kv.set(id, airsstack.json.encode(mail))
  return { id = id }
end)
