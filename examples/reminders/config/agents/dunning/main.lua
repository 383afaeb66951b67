local json, kv = airsstack.json, airsstack.kv
local REMINDERS, SECONDS_APART = 3, 1

function on_event(event, ctx)
  local invoice = json.decode(event.payload)
  local reply = ctx.tools.call("mail.send", { to = invoice.to, subject = "Invoice " .. invoice.id .. " is due" })
  assert(reply.ok, reply.error)
  local sent = kv.increment(invoice.id)
  if sent < REMINDERS then
    ctx.emit(event.topic, event.payload, { delay = SECONDS_APART })
  end
  return { note = ("reminder %d for %s"):format(sent, invoice.id) }
end
