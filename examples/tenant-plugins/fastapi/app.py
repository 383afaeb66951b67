"""Each tenant uploads a Lua plugin that prices its orders."""

from pathlib import Path
from typing import Annotated

from airsl_wasm import AsyncPlugin, FuelAccount, LuaError, WorkerError, charge
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

POLICIES = Path(__file__).parents[1] / "policies"
PRICES = {"tea": 250, "coffee": 400}

app = FastAPI()
accounts = {"acme": FuelAccount(10_000_000_000), "trial": FuelAccount(50_000_000)}
plugins: dict[str, AsyncPlugin] = {}


class Order(BaseModel):
    item: str
    count: Annotated[int, Field(gt=0, le=1_000_000)]


async def price(item: str) -> int:
    """A database query could be awaited here."""
    charge(10_000)
    if item not in PRICES:
        raise LookupError(f"there is no {item}")
    return PRICES[item]


@app.put("/tenants/{tenant}/pricing", status_code=204)
async def upload(tenant: str, request: Request) -> None:
    if tenant not in accounts:
        raise HTTPException(404, "no such tenant")
    source = await request.body()
    if tenant in plugins:
        # If this fails, the old version keeps serving.
        await plugins[tenant].reload(source)
        return
    plugins[tenant] = await AsyncPlugin(
        source,
        name="pricing.lua",
        lifetime="isolated",
        tenant=tenant,
        policy_dir=POLICIES,
        account=accounts[tenant],
        functions={"shop.price": price},
    )


@app.post("/tenants/{tenant}/quote")
async def quote(tenant: str, order: Order) -> dict[str, int]:
    if tenant not in plugins:
        raise HTTPException(404, "no such plugin")
    run = await plugins[tenant].call("total", order.model_dump())
    # What a plugin returns is as untrusted as the plugin.
    if type(run.value) is not int:
        raise HTTPException(422, "`total` must return a whole number of cents")
    return {"cents": run.value, "fuel": run.usage.fuel, "balance": accounts[tenant].balance}


@app.exception_handler(LuaError)
async def plugin_failed(_: Request, error: LuaError) -> JSONResponse:
    if isinstance(error, WorkerError):
        return JSONResponse({"detail": "try again"}, 503)
    body = {"kind": error.kind, "detail": str(error), "line": error.line}
    return JSONResponse(body, 402 if error.kind == "account" else 422)
