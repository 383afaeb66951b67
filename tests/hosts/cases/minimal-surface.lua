return { coroutine == nil, os == nil, io == nil, load == nil, debug == nil, string ~= nil }
