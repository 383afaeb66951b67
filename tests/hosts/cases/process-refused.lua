airsstack.proc.run({ "true" })
