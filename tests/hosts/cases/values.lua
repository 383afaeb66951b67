print("to", "stdout", 1 // 1, 2 ^ 53)
return { text = "héllo", list = { 1, 2.5, true }, nested = { deep = { math.type(1 << 40), 1 << 40 } } }
