"""An MCP server, written with the official SDK, that has 1,000 orders and 1,000 customers.

python3 shop.py          serve on stdio
python3 shop.py PORT     serve at http://127.0.0.1:PORT/mcp
"""

import sys

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

RECORDS = 1000
PAGE_SIZE = 100
COUNTRIES = ["BR", "DE", "FR", "IN", "JP", "NG", "US"]

server = MCPServer("shop", log_level="WARNING")


class Order(BaseModel):
    id: int
    customer_id: int
    cents: int
    status: str


class Customer(BaseModel):
    id: int
    name: str
    country: str


class Orders(BaseModel):
    items: list[Order]
    next_page: int | None


class Customers(BaseModel):
    items: list[Customer]
    next_page: int | None


def ids_on(page: int) -> tuple[range, int | None]:
    pages = RECORDS // PAGE_SIZE
    if not 1 <= page <= pages:
        raise ToolError(f"pages run from 1 to {pages}")
    ids = range((page - 1) * PAGE_SIZE + 1, page * PAGE_SIZE + 1)
    return ids, page + 1 if page < pages else None


@server.tool()
def list_orders(page: int = 1) -> Orders:
    """One page of orders."""
    ids, next_page = ids_on(page)
    items = [
        Order(
            id=n,
            customer_id=n * 37 % RECORDS + 1,
            cents=500 + n * n % 9973,
            status="refunded" if n % 9 == 0 else "paid",
        )
        for n in ids
    ]
    return Orders(items=items, next_page=next_page)


@server.tool()
def list_customers(page: int = 1) -> Customers:
    """One page of customers."""
    ids, next_page = ids_on(page)
    items = [
        Customer(id=n, name=f"Customer {n}", country=COUNTRIES[n * n % 11 % len(COUNTRIES)])
        for n in ids
    ]
    return Customers(items=items, next_page=next_page)


@server.tool()
def refund(order_id: int) -> str:
    """Refunds an order. The example's policy does not grant this."""
    return f"refunded order {order_id}"


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
