extensions:
  - path: extensions/mail
    provides: [mail.send]
