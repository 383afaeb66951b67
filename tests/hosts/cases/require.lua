return { require("greeter").greet("you"), require("nested"), require("greeter") == require("greeter"), (pcall(require, "../secret")), (pcall(require, "absent")) }
