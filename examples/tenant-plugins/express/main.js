import { FuelAccount } from "airsl-wasm/node";

import { createApp } from "./app.js";

const accounts = new Map([
  ["acme", new FuelAccount(10_000_000_000)],
  ["trial", new FuelAccount(50_000_000)],
]);
createApp(accounts).listen(process.env.PORT ?? 8000, "127.0.0.1");
