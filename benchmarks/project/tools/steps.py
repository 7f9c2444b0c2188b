from rabbet import tool


@tool(idempotent=True)
async def increment(count: int) -> int:
    """Add one."""
    return count + 1


@tool(idempotent=True)
async def identity(item: int) -> int:
    """Give the item back."""
    return item
