local json = airsstack.json
local value = json.decode('{"b": [1, 2.5, "\\u00e9"], "a": {"c": true}}')
print(json.encode(value))
return (pcall(json.decode, "{"))
