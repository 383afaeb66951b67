-- ghost.template: `{{key}}` substitution in one pass.

local template = {}

local function trim(text)
  local first = text:find("%S")
  return first and text:match(".*%S", first) or ""
end

function template.render(text, vars)
  if vars == nil then
    return text
  end
  return (text:gsub("{{([^{}]*)}}", function(padded)
    local key = trim(padded)
    if vars[key] == nil then
      return "{{" .. key .. "}}"
    end
    return tostring(vars[key])
  end))
end

return template
