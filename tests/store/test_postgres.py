import asyncio
import socket
import traceback

import psycopg
import pytest

from rabbet.store import StoreError, open_store
from tests.support.journals import done, facts_of, launched, whole_run


@pytest.fixture
def target(url, tmp_path):
    return f"{url}?application_name={tmp_path.name}"


async def test_a_write_waits_out_a_crash_of_the_server(store, postgres):
    lease = await store.create("r", launched())
    await store.read("r")
    postgres.stop()
    appending = asyncio.create_task(store.append("r", [done("a@1")], lease))
    await asyncio.to_thread(postgres.start)
    await appending

    assert await facts_of(store, "r") == [launched(), done("a@1")]
    await store.release(lease)


@pytest.mark.parametrize("committed", [True, False])
async def test_a_commit_in_doubt_is_written_exactly_once(store, monkeypatch, committed):
    commit, broken = psycopg.Connection.commit, []

    def break_every_other(connection):
        broken.append(len(broken) % 2 == 0)
        if committed or not broken[-1]:
            commit(connection)
        if broken[-1]:
            connection.close()
            raise psycopg.OperationalError("the connection is lost")

    monkeypatch.setattr(store.database, "pauses", [0])
    monkeypatch.setattr(
        psycopg.Connection,
        "commit",
        lambda db: (break_every_other if _has_written(db) else commit)(db),
    )
    await whole_run(store, "r", done("a@1"))

    assert broken == [True, False] * 3
    assert [fact.key for fact in await facts_of(store, "r")] == ["", "a@1", ""]


def _has_written(connection):
    return connection.execute("SELECT pg_current_xact_id_if_assigned()").fetchone()[0]


def test_another_programs_tables_are_left_alone(postgres, target):
    postgres.sql("CREATE SCHEMA rabbet; CREATE TABLE rabbet.runs (x int)")
    with pytest.raises(StoreError, match="other tables"):
        open_store(target)
    assert postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'rabbet'") == [
        ("runs",)
    ]


def test_the_password_is_never_shown(url):
    store = open_store(url.replace("@", ":hunter2@") + "?password=hunter2")
    store.close()
    assert store.target == url

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}/db"
        for password in ["hunter2", "hunter2%zz", "a@hunter2", "hunter2/x"]:
            with pytest.raises(StoreError) as refusal:
                open_store(f"postgresql://me:{password}@{place}")
            assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


SESSION_STATE = """
SELECT current_setting('search_path'), current_setting('jit'),
    current_setting('idle_in_transaction_session_timeout'),
    (SELECT count(*) FROM pg_prepared_statements),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')
"""


@pytest.mark.parametrize("connections", [1, 3])
async def test_behind_pgbouncer_no_session_state_is_left_or_needed(postgres, url, connections):
    with postgres.pgbouncer(connections) as pooled:
        untouched = postgres.sql(SESSION_STATE)
        stores = [open_store(f"{pooled}?application_name={name}") for name in "abc"]

        async def use(store, name):
            for number in range(8):  # The driver would prepare a statement at its sixth use.
                await whole_run(store, f"{name}{number}", done("a@1"), done("b@1"))
                assert len(await facts_of(store, f"{name}{number}")) == 4

        await asyncio.gather(*map(use, stores, "abc"))
        for _ in range(connections):
            assert postgres.sql(SESSION_STATE, pooled) == untouched
        for _ in range(connections):
            postgres.sql("SET search_path = another_application", pooled)
        await use(stores[0], "d")
        await stores[0].prune(older_than=0)
        assert postgres.sql("SELECT count(*) FROM rabbet.runs") == [(0,)]
        for store in stores:
            store.close()


async def test_reads_that_queue_during_an_outage_fail_together(postgres, url, monkeypatch):
    store, attempts = open_store(url), []
    connect = store.database.connect
    monkeypatch.setattr(store.database, "pauses", [0.05])
    monkeypatch.setattr(store.database, "connect", lambda: attempts.append(1) or connect())
    postgres.stop()
    try:
        errors = await asyncio.gather(*(store.runs() for _ in range(20)), return_exceptions=True)
    finally:
        postgres.start()
    assert all(isinstance(each, StoreError) for each in errors) and len(attempts) <= 4
    assert await store.runs() == []
