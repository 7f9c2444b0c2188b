import os
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from rabbet.store import StoreError, migrations, open_store
from rabbet.store.backends import sqlite
from tests.support.journals import done, facts_of, launched, python, whole_run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


def sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def newer_store(path):
    made = path.with_name("made.db")
    open_store(made).close()
    sql(made, "PRAGMA user_version = 999")
    made.rename(path)


def files(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mode) for file in folder.iterdir()}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text("my notes\n" * 500), "no SQLite database"),
        (lambda path: path.write_text("\n"), "no SQLite database"),
        (lambda path: sql(path, "CREATE TABLE runs (x)"), "another program"),
        (lambda path: sql(path, "PRAGMA journal_mode=WAL; CREATE TABLE t (x)"), "another program"),
        (newer_store, "newer version"),
    ],
)
def test_what_is_not_our_store_is_refused_untouched(path, make, cause):
    make(path)
    before = files(path.parent)
    with pytest.raises(StoreError, match=cause):
        open_store(path)
    assert files(path.parent) == before


def test_a_target_that_cannot_be_a_store_says_why(path):
    path.write_text("a file")
    targets = {
        path.parent: "it is a folder",
        path / "runs.db": "Not a directory",
        "mysql://me:hunter2@127.0.0.1/db": "not a mysql:// URL$",
        ":memory:": "name a file",
    }
    for target, cause in targets.items():
        with pytest.raises(StoreError, match=cause):
            open_store(target)


@pytest.mark.parametrize("exists", [False, True])
async def test_only_the_owner_can_read_it(path, exists):
    if exists:
        path.touch(0o644)
    await whole_run(open_store(path), "r")
    assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600] * 3


def test_the_default_is_the_variable_or_else_the_data_folder(monkeypatch, tmp_path):
    assert open_store() is open_store(os.environ["RABBET_STORE"])
    monkeypatch.setenv("RABBET_STORE", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME")
    assert Path(open_store().target).is_relative_to(tmp_path.resolve())


async def test_a_deleted_store_is_made_anew(path):
    await whole_run(open_store(path), "old")
    path.unlink()
    await whole_run(open_store(path), "new")
    open_store(path).close()
    assert [run.run for run in await open_store(path).runs()] == ["new"]


async def test_many_stores_leave_few_threads_and_descriptors(tmp_path):
    def in_use():
        return threading.active_count() + len(list(Path("/dev/fd").iterdir()))

    before, stores = in_use(), []
    for number in range(40):
        stores.append(open_store(tmp_path / f"{number}.db"))
        await whole_run(stores[-1], "r")
        await stores[-1].read("r")
    deadline = time.monotonic() + 5
    while in_use() > before + 35 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert in_use() <= before + 35
    assert (await stores[0].summary("r")).status == "done"


async def test_a_write_that_fails_once_is_tried_again(path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0)
    store = open_store(path)
    lease = await store.create("r", launched())
    with closing(sqlite3.connect(path, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(time, "sleep", lambda seconds: other.rollback())
        await store.append("r", [done("a@1")], lease)
        assert not other.in_transaction
    assert await facts_of(store, "r") == [launched(), done("a@1")]
    await store.release(lease)


def test_a_full_disk_names_its_cure_and_loses_nothing(path):
    body = """
        from resource import RLIMIT_FSIZE, getrlimit, setrlimit
        store, usual = open_store(args[0]), getrlimit(RLIMIT_FSIZE)
        store.database.pauses = [0]
        lease = await store.create("r", launched())
        setrlimit(RLIMIT_FSIZE, (1, usual[1]))
        try:
            await store.append("r", [done("lost@1")], lease)
        except StoreError as error:
            print(error)
        await store.release(lease)
        setrlimit(RLIMIT_FSIZE, usual)
        await store.append("r", [done("kept@1")], await store.acquire("r"))
        print([fact.key for fact in await facts_of(store, "r")])
    """
    message, keys = python(body, path).communicate()[0].splitlines()
    assert str(path) in message
    assert "free some disk space" in message
    assert keys == "['', 'kept@1']"


def test_an_unwritable_store_names_its_cure():
    body = """
        import pwd, tempfile
        if os.geteuid() == 0:  # Root may write anywhere.
            os.seteuid(pwd.getpwnam("nobody").pw_uid)
        with tempfile.TemporaryDirectory() as folder:
            open_store(f"{folder}/runs.db").close()
            os.chmod(f"{folder}/runs.db", 0o400)
            os.mkdir(f"{folder}/closed", 0o500)
            for name in ["runs.db", "closed/runs.db"]:
                try:
                    await whole_run(open_store(f"{folder}/{name}"), "r")
                except StoreError as error:
                    print(error)
    """
    assert python(body).communicate()[0].count("make the file and its folder writable") == 2


def test_a_forked_child_has_its_own_connection(path):
    body = """
        from concurrent.futures import ThreadPoolExecutor
        store = open_store(args[0])
        await whole_run(store, "before")
        if os.fork() == 0:
            ThreadPoolExecutor().submit(asyncio.run, whole_run(store, "child")).result()
            os._exit(0)
        os.wait()
        await whole_run(store, "after")
        print(*(run.run for run in await store.runs()))
    """
    assert python(body, path).communicate()[0] == "after child before\n"


async def test_prune_gives_the_space_back(path):
    store = open_store(path)
    await whole_run(store, "r", done("a@1", "x" * 5_000_000))
    await store.prune(keep=0)
    assert sum(file.stat().st_size for file in path.parent.iterdir()) < 300_000


async def test_migrations_run_once_and_all_or_nothing(store, monkeypatch):
    await whole_run(store, "r")
    steps = [*migrations.STEPS, "CREATE TABLE later (x {name})"]
    store.close()
    monkeypatch.setattr(migrations, "STEPS", [*steps, "not SQL"])
    with pytest.raises(StoreError):
        await store.runs()

    monkeypatch.setattr(migrations, "STEPS", steps)
    for _ in range(2):
        assert await store.writer.submit(lambda db: db.execute("SELECT * FROM later")) == []
        assert (await store.summary("r")).status == "done"
        store.close()
    monkeypatch.setattr(migrations, "STEPS", steps[:-1])
    with pytest.raises(StoreError, match="newer version"):
        await store.runs()
