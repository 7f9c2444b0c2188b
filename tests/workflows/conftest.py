import pytest

from rabbet import Context, tool


@pytest.fixture
def made():
    """The calls that were really made."""
    return []


@pytest.fixture
def double(made):
    async def double(n: int) -> int:
        made.append(n)
        return n * 2

    return double


@pytest.fixture
def pay(made):
    @tool(needs_approval=True)
    def pay(cents: int, context: Context) -> str:
        """Pay."""
        made.append((cents, context.idempotency_key))
        return f"paid {cents}"

    return pay
