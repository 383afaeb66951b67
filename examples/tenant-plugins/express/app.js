// Each tenant uploads a Lua plugin that prices its orders.
import { charge, LuaError, Plugin, WorkerError } from "airsl-wasm/node";
import express from "express";

const POLICIES = new URL("../policies", import.meta.url);
const PRICES = new Map(Object.entries({ tea: 250, coffee: 400 }));

/** A database query could be awaited here. */
async function price(item) {
  charge(10_000);
  if (!PRICES.has(item)) throw new Error(`there is no ${item}`);
  return PRICES.get(item);
}

/** `accounts` maps each tenant to its `FuelAccount`. */
export function createApp(accounts) {
  const app = express();
  const plugins = new Map();

  app.put("/tenants/:tenant/pricing", express.raw({ type: () => true }), async (request, response) => {
    const [{ tenant }, source] = [request.params, request.body ?? ""];
    if (!accounts.has(tenant)) return response.status(404).json({ detail: "no such tenant" });
    if (plugins.has(tenant)) {
      // If this fails, the old version keeps serving.
      await plugins.get(tenant).reload(source);
    } else {
      const plugin = await Plugin.create({
        source,
        name: "pricing.lua",
        lifetime: "isolated",
        tenant,
        policyDir: POLICIES,
        account: accounts.get(tenant),
        functions: { shop: { price } },
      });
      plugins.set(tenant, plugin);
    }
    response.sendStatus(204);
  });

  app.post("/tenants/:tenant/quote", express.json(), async (request, response) => {
    const [{ tenant }, { item, count }] = [request.params, request.body ?? {}];
    if (!plugins.has(tenant)) return response.status(404).json({ detail: "no such plugin" });
    const { value, usage } = await plugins.get(tenant).call("total", { item, count });
    // What a plugin returns is as untrusted as the plugin.
    if (!Number.isInteger(value)) return response.status(422).json({ detail: "`total` must return a whole number of cents" });
    response.json({ cents: value, fuel: usage.fuel, balance: accounts.get(tenant).balance });
  });

  app.use((error, _request, response, next) => {
    if (!(error instanceof LuaError)) return next(error);
    if (error instanceof WorkerError) return response.status(503).json({ detail: "try again" });
    response.status(error.kind === "account" ? 402 : 422).json({ kind: error.kind, detail: error.message, line: error.line });
  });

  return app;
}
