routes:
  - pattern: /invoices/due
    delivery: fanout
    agents: [dunning]
