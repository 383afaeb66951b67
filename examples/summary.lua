-- Counts the files and bytes under a directory, by extension, and prints them as JSON.
--
--   airsl-wasm run --allow-read docs examples/summary.lua docs
local fs, path, json = airsstack.fs, airsstack.path, airsstack.json

local root = arg[1] or "."
local summary = {}
for _, name in ipairs(fs.walk(root)) do
  local stat = fs.lstat(path.join(root, name))
  if stat.kind == "file" then
    local extension = path.ext(name)
    local total = summary[extension] or { files = 0, bytes = 0 }
    summary[extension] = { files = total.files + 1, bytes = total.bytes + stat.size }
  end
end
airsstack.stdio.write(json.encode_pretty(summary))
