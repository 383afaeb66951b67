local fs, ro, rw = airsstack.fs, arg[1] .. "/ro", arg[1] .. "/rw"
fs.mkdir(rw .. "/a/b")
fs.write(rw .. "/a/b/one", "a longer text")
fs.write(rw .. "/a/b/one", "1")
fs.append(rw .. "/a/b/one", "2")
fs.atomic_write(rw .. "/a/two", ("0123456789"):rep(20000))
fs.copy(rw .. "/a/two", rw .. "/a/two")
fs.write(rw .. "/copy", "longer than the source is")
fs.copy(ro .. "/hello.txt", rw .. "/copy")
fs.rename(rw .. "/copy", rw .. "/moved")
local found = {
  one = fs.read(rw .. "/a/../a/b/one"),
  size = #fs.read(rw .. "/a/two"),
  lines = fs.read_lines(rw .. "/moved"),
  exclusive = { fs.create_exclusive(rw .. "/lock"), fs.create_exclusive(rw .. "/lock") },
  walk = fs.walk(rw),
  kinds = { fs.stat(ro).kind, fs.stat(ro .. "/alias").kind, fs.lstat(ro .. "/alias").kind },
  real = fs.canonicalize(ro .. "/alias") == ro .. "/hello.txt",
  missing = tostring(select(2, pcall(fs.read, rw .. "/nothing"))):match("No such file or directory"),
}
fs.remove_dir(rw .. "/a")
fs.remove(rw .. "/lock")
found.left = fs.list(rw)
return found
