local json = airsstack.json
local REMINDERS, SECONDS_APART = 3, 1

function on_event(event, ctx)
  local invoice = json.decode(event.payload)
  local reply = ctx.tools.call("mail.send", { to = invoice.to, subject = "Invoice " .. invoice.id .. " is due" })
  assert(reply.ok, reply.error)
  invoice.sent = (invoice.sent or 0) + 1
  if invoice.sent < REMINDERS then
    ctx.emit(event.topic, json.encode(invoice), { delay = SECONDS_APART })
  end
  return { note = ("reminder %d for %s"):format(invoice.sent, invoice.id) }
end
