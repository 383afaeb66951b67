-- The built-in file tools. They run in a sandbox, so the policy applies as it does to any script.

local fs, paths = airsstack.fs, airsstack.path
local operation, path, content = arg[1], arg[2], arg[3]

if operation == "file_read" then
  return fs.read(path)
elseif operation == "file_write" then
  local folder = paths.dirname(path)
  -- A grant may cover the file alone; then the write gives the more useful refusal.
  pcall(fs.mkdir, folder)
  fs.write(path, content)
  return ("Wrote %d bytes."):format(#content)
end

local names = {}
for _, name in ipairs(fs.list(path)) do
  local reachable, is_folder = pcall(fs.is_dir, path .. "/" .. name)
  if reachable then
    names[#names + 1] = is_folder and name .. "/" or name
  end
end
return table.concat(names, "\n")
