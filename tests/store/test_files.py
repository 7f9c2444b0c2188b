"""A run's files, in both databases."""

from tests.support.journals import launched

EVERY_BYTE = bytes(range(256))


async def test_a_file_is_its_runs_own_and_outlasts_the_workers_data(store):
    await store.create("run", launched(), files={"a": EVERY_BYTE})
    for _ in range(2):
        await store.keep_file("run", "b", b"")
    await store.blobs.keep("run", "payload", "{}")
    await store.blobs.clear("run")
    assert [await store.read_file("run", each) for each in "abc"] == [EVERY_BYTE, b"", None]
    assert await store.blobs.read("run", "payload") == []
    assert await store.read_file("other", "a") is None
