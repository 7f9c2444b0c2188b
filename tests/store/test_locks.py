"""Processes that share a SQLite store, while one of them opens its files or is suspended."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from rabbet.store import StoreError, open_store
from rabbet.store.backends import sqlite
from tests.support.journals import done, facts_of, launched, python, whole_run
from tests.support.project import COMMAND

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the extra locks need Linux")

OPEN_FILES = """
        def open_files():
            for suffix in ("", "-wal", "-shm"):
                open(args[0] + suffix, "rb").close()
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


@contextmanager
def running(body, *arguments):
    with python(OPEN_FILES + body, *arguments) as process:
        try:
            yield process
        finally:
            process.kill()


def go_on(process):
    print(file=process.stdin, flush=True)


def query(path, statement):
    with closing(sqlite3.connect(path, timeout=0)) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("other", ["rabbet", "sqlite"])
async def test_writes_survive_after_the_process_opens_the_stores_files(path, other):
    body = """
        store = open_store(args[0])
        lease = await store.create("r", launched())
        open_files()
        print(flush=True)
        input()
        for number in range(5):
            await store.append("r", [done(f"pay@{number}")], lease)
        print(flush=True)
        input()
    """
    with running(body, path) as process:
        process.stdout.readline()
        if other == "rabbet":
            environment = os.environ | {"RABBET_STORE": str(path)}
            subprocess.run([*COMMAND, "runs"], env=environment, check=True, capture_output=True)
        else:
            query(path, "SELECT * FROM runs")
        go_on(process)
        process.stdout.readline()
    assert len(await facts_of(open_store(path), "r")) == 6


async def test_a_write_stays_exclusive_when_the_files_are_opened_during_it(path, monkeypatch):
    body = """
        def write(db):
            open_files()
            print(flush=True)
            input()
        await open_store(args[0]).writer.submit(write)
    """
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0)
    store = open_store(path)
    monkeypatch.setattr(store.database, "pauses", [0])
    with running(body, path) as process:
        process.stdout.readline()
        with pytest.raises(StoreError, match="database is locked"):
            await store.create("r", launched())
        assert await store.runs() == []
    await whole_run(store, "r")


async def test_a_read_keeps_its_snapshot_when_the_files_are_opened_during_it(path):
    body = """
        from rabbet.store.backends.channel import Channel
        def read(db):
            db.execute("SELECT 1 FROM runs")
            open_files()
            print(flush=True)
            input()
            return db.execute("SELECT count(*) FROM facts")
        print(await Channel(open_store(args[0]).database, writes=False).submit(read))
    """
    store = open_store(path)
    await whole_run(store, "first")
    with running(body, path) as process:
        process.stdout.readline()
        for number in range(3):  # Each is large enough to cause a checkpoint.
            await whole_run(store, f"r{number}", done("a@1", os.urandom(3_000_000).hex()))
        assert process.communicate("\n")[0] == "[(2,)]\n"


def test_writers_that_keep_opening_the_files_lose_nothing(path):
    body = """
        import contextlib, threading, time
        def keep_opening():
            while True:
                with contextlib.suppress(FileNotFoundError):
                    open_files()
                time.sleep(0.0002)
        store = open_store(args[0])
        threading.Thread(target=keep_opening, daemon=True).start()
        for number in range(40):
            run = f"{args[1]}{number}"
            await whole_run(store, run, done("a@1", os.urandom(50_000).hex()))
            assert len(await store.read(run)) == 3
            if number % 8 == 0:
                store.close()
    """
    with running(body, path, "a") as a, running(body, path, "b") as b:
        assert (a.wait(), b.wait()) == (0, 0)
    assert query(path, "PRAGMA integrity_check") == [("ok",)]
    assert query(path, "SELECT count(*) FROM facts") == [(240,)]


async def test_the_log_stays_short_and_the_last_close_removes_it(path):
    store = open_store(path)
    for number in range(20):
        await whole_run(store, f"r{number}", done("a@1", os.urandom(500_000).hex()))
        await store.read(f"r{number}")
    assert Path(f"{path}-wal").stat().st_size < 8_000_000
    store.close()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "write", ["await store.writer.submit(slow)", "store.writer.transact(slow)"]
)
async def test_ctrl_z_suspends_between_writes(path, write):
    body = f"""
        import signal, time
        os.setpgid(0, 0)  # As a shell does. An orphaned process group ignores Ctrl-Z.
        def slow(db):
            os.kill(os.getpid(), signal.SIGTSTP)
            time.sleep(0.1)
        store = open_store(args[0])
        for _ in range(2):
            {write}
        await whole_run(store, "after")
    """
    with running(body, path) as process:
        for _ in range(2):
            _, status = os.waitpid(process.pid, os.WUNTRACED)
            assert os.WIFSTOPPED(status) and os.WSTOPSIG(status) == signal.SIGTSTP
            query(path, "BEGIN IMMEDIATE")
            process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    assert (await open_store(path).summary("after")).status == "done"


def test_a_programs_own_handler_for_ctrl_z_is_kept(path):
    body = """
        import signal
        signal.signal(signal.SIGTSTP, lambda *_: print("mine"))
        open_store(args[0])
        signal.raise_signal(signal.SIGTSTP)
    """
    with running(body, path) as process:
        assert process.communicate()[0] == "mine\n"
