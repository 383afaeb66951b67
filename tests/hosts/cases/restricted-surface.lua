return { coroutine ~= nil, os.execute == nil, io == nil, load == nil, debug == nil, package == nil }
