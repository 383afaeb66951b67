-- lua-binaryheap lua-coxpcall lua-fifo lua-mediator lua-moses
local heap, queue, moses = require("binaryheap").minHeap(), require "fifo"(), require "moses"
for _, n in ipairs { 5, 1, 3 } do heap:insert(n) queue:push(n) end
print(heap:pop(), queue:pop(), moses.reduce(moses.map({ 1, 2, 3 }, function(n) return n * n end), moses.op.add))
local mediator = require "mediator"()
mediator:subscribe({ "topic" }, print)
mediator:publish({ "topic" }, require("coxpcall").pcall(error, "caught", 0))
