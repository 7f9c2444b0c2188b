"""Every test that takes `store` or `target` runs on SQLite and on PostgreSQL."""

import time

import pytest

from rabbet.store import open_store
from tests.support.postgres import PostgresServer


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def url(postgres):
    yield postgres.url()
    postgres.sql("DROP SCHEMA IF EXISTS rabbet CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "my café #1?" / "runs.db")
    # A URL of its own, since a process keeps one store for each.
    return f"{request.getfixturevalue('url')}?application_name={tmp_path.name}"


@pytest.fixture
def store(target):
    store = open_store(target)
    yield store
    store.close()


@pytest.fixture
def clock(monkeypatch):
    """Sets the time that facts are stamped with."""
    return lambda now: monkeypatch.setattr(time, "time", lambda: now)
