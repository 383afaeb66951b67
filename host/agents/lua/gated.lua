-- All that the built-in tools do to the world. It runs in a sandbox, so the policy applies as it does to any script.

local fs, paths = airsstack.fs, airsstack.path
local gated = {}

local function make_folder_of(path)
  -- A grant may cover the file alone; then the write gives the more useful refusal.
  pcall(fs.mkdir, paths.dirname(path))
end

function gated.write(path, text)
  make_folder_of(path)
  fs.write(path, text)
end

function gated.create(path, text)
  make_folder_of(path)
  return fs.create_exclusive(path, text)
end

function gated.move(from, to)
  make_folder_of(to)
  fs.rename(from, to)
end

function gated.list(folder)
  local names = {}
  for _, name in ipairs(fs.list(folder)) do
    local reachable, is_folder = pcall(fs.is_dir, folder .. "/" .. name)
    if reachable then
      names[#names + 1] = is_folder and name .. "/" or name
    end
  end
  return names
end

function gated.markdown_below(folder)
  return fs.is_dir(folder) and airsstack.glob.walk(folder, "**/*.{[mM][dD],markdown}") or {}
end

-- One unreadable file must not hide the rest from a search.
function gated.try_read(path)
  local ok, bytes = pcall(fs.read_bytes, path)
  return ok and bytes or nil
end

function gated.get(url, accept)
  local asked = { accept = accept, ["user-agent"] = "airsl-wasm" }
  local response = airsstack.http.request({ url = url, headers = asked, redirects = false })
  local headers = response.headers
  return { status = response.status, content_type = headers["content-type"], location = headers.location, body = response.body }
end

-- As JSON, which keeps an empty list apart from an empty table.
function gated.decode(format, text)
  return airsstack.json.encode(airsstack[format].decode(text))
end

function gated.to_yaml(json)
  return airsstack.yaml.encode(airsstack.json.decode(json))
end

return gated
