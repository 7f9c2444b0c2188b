import threading
from contextlib import ExitStack

import pytest

from rabbet import tool
from rabbet.server import create_app
from tests.support.serving import TOKEN, Browser, on_loopback


@pytest.fixture(scope="session")
def browser():
    with Browser() as opened:
        yield opened


@pytest.fixture
def app():
    """Serve some programs, and get an HTTP client for them."""
    with ExitStack() as stack:

        def start(*programs, **options):
            guard = {} if "authenticate" in options else {"token": TOKEN}
            made = create_app(programs, **{"drain": 0, **guard, **options})
            client = stack.enter_context(on_loopback(made, made.lifespan))
            client.origin = str(client.base_url).rstrip("/")
            return client

        yield start


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(needs_approval=True)
    def refund(cents: int) -> str:
        """Pay money back."""
        paid.append(cents)
        return f"paid {cents}"

    return refund


@pytest.fixture
def gate():
    """Holds up a scripted reply until the test sets it."""
    event = threading.Event()
    yield event
    event.set()
