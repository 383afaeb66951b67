local fs, root = airsstack.fs, arg[1]
local function refusal(...)
  return tostring(select(2, pcall(...))):match("denied: .* outside the granted (%a+) roots") or false
end
return {
  refusal(fs.read, root .. "/secret.txt"),
  refusal(fs.read, root .. "/ro/../secret.txt"),
  refusal(fs.read, root .. "/ro/escape"),
  refusal(fs.exists, root .. "/rw-not"),
  refusal(fs.write, root .. "/ro/hello.txt", "lost"),
  refusal(fs.remove, root .. "/ro/hello.txt"),
  refusal(fs.mkdir, root .. "/ro/new"),
  refusal(fs.rename, root .. "/ro/hello.txt", root .. "/rw/stolen"),
  fs.read(root .. "/ro/hello.txt"),
}
