import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { FuelAccount } from "airsl-wasm/node";

import { createApp } from "./app.js";

const PRICING = readFileSync(new URL("../pricing.lua", import.meta.url), "utf8");
const SLOW = "return { total = function() for _ = 1, 200000 do end return 1 end }";

async function serve(context, fuel = 1_000_000_000) {
  const accounts = new Map(["acme", "trial"].map((tenant) => [tenant, new FuelAccount(fuel)]));
  const server = createApp(accounts).listen(0, "127.0.0.1");
  context.after(() => server.close());
  await once(server, "listening");
  const base = `http://127.0.0.1:${server.address().port}/tenants`;
  const upload = async (tenant, body) => (await fetch(`${base}/${tenant}/pricing`, { method: "PUT", body })).status;
  const quote = async (tenant, item = "tea") => {
    const [headers, body] = [{ "content-type": "application/json" }, JSON.stringify({ item, count: 10 })];
    const response = await fetch(`${base}/${tenant}/quote`, { method: "POST", headers, body });
    return { status: response.status, ...(await response.json()) };
  };
  return { accounts, upload, quote };
}

test("a tenant's plugin prices its orders, and is billed", async (context) => {
  const { accounts, upload, quote } = await serve(context);
  assert.equal(await upload("acme", PRICING), 204);
  const before = accounts.get("acme").balance;
  const { status, cents, fuel, balance } = await quote("acme");
  assert.deepEqual([status, cents, balance], [200, 2250, before - fuel]);
  assert.ok(fuel > 10_000);
  assert.equal((await quote("trial")).status, 404);
  assert.equal(await upload("nobody", PRICING), 404);
});

test("each tenant has its own limits", async (context) => {
  const { upload, quote } = await serve(context);
  assert.deepEqual([await upload("acme", SLOW), await upload("trial", SLOW)], [204, 204]);
  assert.equal((await quote("acme")).cents, 1);
  const { status, kind } = await quote("trial");
  assert.deepEqual([status, kind], [422, "instructions"]);
});

test("a broken upload leaves the old version serving", async (context) => {
  const { upload, quote } = await serve(context);
  assert.deepEqual([await upload("acme", PRICING), await upload("acme", "return {")], [204, 422]);
  assert.equal((await quote("acme")).cents, 2250);
});

test("a plugin's failure is reported", async (context) => {
  const { upload, quote } = await serve(context);
  await upload("acme", PRICING);
  const { status, kind, line, detail } = await quote("acme", "cocoa");
  assert.deepEqual([status, kind, line], [422, "runtime", 4]);
  assert.match(detail, /there is no cocoa/);
  await upload("acme", "return { total = function() return 'free' end }");
  assert.equal((await quote("acme")).status, 422);
});

test("an empty account is refused", async (context) => {
  const { upload, quote } = await serve(context, 1_000_000);
  assert.equal(await upload("acme", SLOW), 204);
  assert.equal((await quote("acme")).status, 402);
});
