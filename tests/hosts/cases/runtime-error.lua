local function inner()
  error("no luck")
end
print("before")
inner()
