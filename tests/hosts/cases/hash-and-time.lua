return { airsstack.hash.sha256("abc"), os.date("!%Y-%m-%d %H:%M", 86400), os.time() > 1700000000, os.clock() >= 0 }
