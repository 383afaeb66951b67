return {
  { run = "triage", cron = "0 9 * * MON-FRI" },
  { run = "digest", idle_minutes = 30 },
}
