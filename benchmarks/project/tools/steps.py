from typing import TypedDict

from rabbet import tool


class Counter(TypedDict):
    count: int


@tool(idempotent=True)
async def increment(count: int) -> Counter:
    """Add one."""
    return {"count": count + 1}


@tool(idempotent=True)
async def identity(item: int) -> int:
    """Give the item back."""
    return item
