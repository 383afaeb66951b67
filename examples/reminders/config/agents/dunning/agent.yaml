id: dunning
enabled: true
script: main.lua
subscriptions: [/invoices/due]
permissions:
  emit: [/invoices/due]
  tools: [mail.send]
retry: {attempts: 5, backoff_ms: 1000}
