return function(text) return text:gmatch("%S+") end
