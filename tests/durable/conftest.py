import pytest

from rabbet import Context, tool


@pytest.fixture
def paid():
    """The amount and the idempotency key of each payment."""
    return []


@pytest.fixture
def refund(paid):
    @tool(needs_approval=True)
    def refund(cents: int, context: Context) -> str:
        """Pay money back."""
        paid.append((cents, context.idempotency_key))
        return f"paid {cents}"

    return refund
