pcall(airsstack.proc.exit, 3)
print("not reached")
