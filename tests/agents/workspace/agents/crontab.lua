return {
  { run = "look-back", idle_minutes = 20 },
}
