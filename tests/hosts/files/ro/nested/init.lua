return require("greeter").greet("nest")
