-- LuaFileSystem 1.8, over the functions of lfs.rs.
local native = ...
local error, pairs, setmetatable, type = error, pairs, setmetatable, type
local file_type, to_integer = io and io.type, math.tointeger

local NOT_SUPPORTED = 95

local lfs = { _VERSION = "LuaFileSystem 1.8.0", currentdir = native.currentdir }

-- `level` is that of `error`, as seen from the function that was given the argument.
local function bad_argument(position, name, reason, level)
  error(("bad argument #%d to '%s' (%s)"):format(position, name, reason), level + 1)
end

local function check_string(value, position, name)
  if type(value) ~= "string" and type(value) ~= "number" then
    bad_argument(position, name, "string expected, got " .. type(value), 3)
  end
  return value .. ""
end

local function check_time(value, position)
  local seconds = tonumber(value)
  return seconds and to_integer(seconds // 1)
    or bad_argument(position, "touch", "number expected, got " .. type(value), 3)
end

local function check_file(file, name)
  local state = file_type and file_type(file)
  if not state then
    bad_argument(1, name, "FILE* expected, got " .. type(file), 3)
  elseif state ~= "file" then
    error(name .. ": closed file", 3)
  end
end

for name, follow in pairs { attributes = true, symlinkattributes = false } do
  lfs[name] = function(path, request)
    path = check_string(path, 1, name)
    local found, message, code = native.attributes(path, follow)
    if not found then
      return nil, ("cannot obtain information from file '%s': %s"):format(path, message), code
    elseif type(request) == "table" then
      for key, value in pairs(found) do
        request[key] = value
      end
      return request
    elseif type(request) ~= "string" then
      return found
    elseif found[request] ~= nil then
      return found[request]
    elseif request == "target" and not follow then
      return nil, "could not obtain link target: Invalid argument", 22
    end
    error(("invalid attribute name '%s'"):format(request), 2)
  end
end

function lfs.chdir(path)
  path = check_string(path, 1, "chdir")
  local changed, message = native.chdir(path)
  if not changed then
    return nil, ("Unable to change working directory to '%s'\n%s\n"):format(path, message)
  end
  return true
end

function lfs.mkdir(path)
  return native.mkdir(check_string(path, 1, "mkdir"))
end

function lfs.rmdir(path)
  return native.rmdir(check_string(path, 1, "rmdir"))
end

function lfs.link(target, path, symbolic)
  return native.link(check_string(target, 1, "link"), check_string(path, 2, "link"), not not symbolic)
end

function lfs.touch(path, accessed, modified)
  path = check_string(path, 1, "touch")
  if accessed == nil and modified == nil then
    return native.touch(path)
  end
  accessed = check_time(accessed or 0, 2)
  return native.touch(path, accessed, check_time(modified or accessed, 3))
end

function lfs.setmode(file, mode)
  check_file(file, "setmode")
  if mode ~= "binary" and mode ~= "text" then
    bad_argument(2, "setmode", ("invalid option '%s'"):format(mode), 2)
  end
  return true, "binary"
end

for _, name in pairs { "lock", "unlock" } do
  lfs[name] = function(file)
    check_file(file, name)
    return nil, "the sandbox has no locks on open files; use lfs.lock_dir", NOT_SUPPORTED
  end
end

local Directory = { __name = "directory metatable" }
Directory.__index = Directory

function Directory:next()
  if not self.names then
    bad_argument(1, "next", "closed directory", 2)
  end
  self.position = self.position + 1
  local name = self.names[self.position]
  if name then
    return name
  end
  self.names = nil
end

function Directory:close()
  self.names = nil
end
Directory.__close = Directory.close

function lfs.dir(path)
  path = check_string(path, 1, "dir")
  local names, message = native.dir(path)
  if not names then
    error(("cannot open %s: %s"):format(path, message), 2)
  end
  names[-1], names[0] = ".", ".."
  local directory = setmetatable({ names = names, position = -2 }, Directory)
  return Directory.next, directory, nil, directory
end

local Lock = { __name = "lock metatable" }
Lock.__index = Lock

function Lock:free()
  if self.path then
    native.unlock_dir(self.path)
    self.path = nil
  end
end
Lock.__gc = Lock.free

function lfs.lock_dir(path)
  path = check_string(path, 1, "lock_dir") .. "/lockfile.lfs"
  -- The lock must be found again after a change of directory.
  local here = path:sub(1, 1) ~= "/" and native.currentdir()
  path = here and here .. "/" .. path or path
  local taken, message = native.lock_dir(path)
  if not taken then
    return nil, message or "File exists"
  end
  return setmetatable({ path = path }, Lock)
end

return lfs
