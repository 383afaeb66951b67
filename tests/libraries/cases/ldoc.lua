-- lua-ldoc
for kind, text in require("ldoc.lexer").lua("local x = 'y' -- z", {}) do io.write(kind, "=", tostring(text), " ") end
print(require("ldoc.tools").strip "  padded  ")
