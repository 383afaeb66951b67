-- Looks for the module arg[1] as `require` would, and does not run it.
local name = arg[1]

if not package then
  -- The host stops this call when it is about to read a file.
  local is_there, problem = pcall(require, name)
  return { is_there = is_there, problem = not is_there and problem.message:gsub("^[^:]*: ", "") or nil }
end

if package.loaded[name] then return { is_there = true } end
local problem = "module `" .. name .. "` not found"
for _, search in ipairs(package.searchers) do
  -- A searcher raises when it has found a file that does not compile.
  local compiles, found, file = pcall(search, name)
  if not compiles or type(found) == "function" then return { is_there = true, file = file } end
  -- Besides the places that it tried, it may name one that was refused.
  for line in string.gmatch(found or "", "[^\n\t]+") do
    if line:find("symlink", 1, true) or line:find("^module ") then problem = line end
  end
end
return { is_there = false, problem = problem }
