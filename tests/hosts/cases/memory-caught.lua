return { pcall(string.rep, "x", 1 << 24) }
