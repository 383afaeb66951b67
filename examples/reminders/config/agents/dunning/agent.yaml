id: dunning
enabled: true
script: main.lua
subscriptions: [/invoices/due]
permissions:
  emit: [/invoices/due]
  tools: [mail.send]
# The worker has kv for the mail extension. Without this line, the handler would have it too.
policy: confined
retry: {attempts: 5, backoff_ms: 1000}
