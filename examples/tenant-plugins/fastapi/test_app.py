from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from airsl_wasm import FuelAccount
from fastapi.testclient import TestClient

import app

PRICING = (Path(__file__).parents[1] / "pricing.lua").read_text()
SLOW = "return { total = function() for _ = 1, 200000 do end return 1 end }"


@pytest.fixture
def client() -> Iterator[TestClient]:
    app.plugins.clear()
    with TestClient(app.app) as client:
        yield client


def upload(client: TestClient, tenant: str, source: str) -> int:
    return int(client.put(f"/tenants/{tenant}/pricing", content=source).status_code)


def quote(client: TestClient, tenant: str, item: str = "tea") -> tuple[int, Any]:
    response = client.post(f"/tenants/{tenant}/quote", json={"item": item, "count": 10})
    return response.status_code, response.json()


def test_a_tenants_plugin_prices_its_orders_and_is_billed(client: TestClient) -> None:
    assert upload(client, "acme", PRICING) == 204
    before = app.accounts["acme"].balance
    status, body = quote(client, "acme")
    assert (status, body["cents"], body["balance"]) == (200, 2250, before - body["fuel"])
    assert body["fuel"] > 10_000
    assert quote(client, "trial")[0] == 404
    assert upload(client, "nobody", PRICING) == 404


def test_each_tenant_has_its_own_limits(client: TestClient) -> None:
    assert [upload(client, tenant, SLOW) for tenant in ("acme", "trial")] == [204, 204]
    assert quote(client, "acme")[1]["cents"] == 1
    status, body = quote(client, "trial")
    assert (status, body["kind"]) == (422, "instructions")


def test_a_broken_upload_leaves_the_old_version_serving(client: TestClient) -> None:
    assert [upload(client, "acme", source) for source in (PRICING, "return {")] == [204, 422]
    assert quote(client, "acme")[1]["cents"] == 2250


def test_a_plugins_failure_is_reported(client: TestClient) -> None:
    upload(client, "acme", PRICING)
    status, body = quote(client, "acme", "cocoa")
    assert (status, body["kind"], body["line"]) == (422, "runtime", 4)
    assert "there is no cocoa" in body["detail"]
    upload(client, "acme", "return { total = function() return 'free' end }")
    assert quote(client, "acme")[0] == 422


def test_an_empty_account_is_refused(client: TestClient, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(app.accounts, "acme", FuelAccount(1_000_000))
    assert upload(client, "acme", SLOW) == 204
    assert quote(client, "acme")[0] == 402
