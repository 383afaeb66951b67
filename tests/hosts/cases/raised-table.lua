error { code = 42 }
