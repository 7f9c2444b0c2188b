import asyncio
import os
import socket
import time

import pytest
from msgspec.structs import replace

from rabbet.store import LeaseLost, RunHeld, UnknownRun
from rabbet.store.journal import leases
from rabbet.store.journal.processes import this_process
from tests.support.journals import done, launched, python, whole_run


async def test_a_live_holder_is_named_and_a_killed_one_replaced_at_once(store, target):
    body = "await open_store(args[0]).create('r', launched())\nprint(flush=True), input()"
    with python(body, target) as holder:
        holder.stdout.readline()
        with pytest.raises(RunHeld, match=f"process {holder.pid} on {socket.gethostname()}"):
            await store.acquire("r")
        assert (await store.summary("r")).status == "running"

        holder.kill()
        os.waitid(os.P_PID, holder.pid, os.WEXITED | os.WNOWAIT)  # It stays a zombie.
        assert (await store.summary("r")).status == "interrupted"
        await store.release(await store.acquire("r"))


async def test_a_later_process_with_the_holders_pid_is_not_the_holder(store, monkeypatch):
    monkeypatch.setattr(leases, "this_process", lambda: replace(this_process(), born="1"))
    old = await store.create("r", launched())
    new = await store.acquire("r")
    assert new.fence > old.fence
    await asyncio.gather(store.release(old), store.release(new))


async def test_a_holder_elsewhere_keeps_the_run_until_its_lease_expires(store, monkeypatch):
    elsewhere = replace(this_process(), host="far", born="1")
    monkeypatch.setattr(leases, "this_process", lambda: elsewhere)
    old = await store.create("r", launched())
    with pytest.raises(RunHeld, match="on far"):
        await store.acquire("r")

    await store.writer.submit(lambda db: db.execute("UPDATE leases SET expires = 0"))
    new = await store.acquire("r")
    with pytest.raises(LeaseLost):
        await store.append("r", [done("a@1")], old)
    await store.release(old)
    await store.append("r", [done("a@1")], new)
    await store.release(new)


async def test_a_lease_is_renewed_while_the_event_loop_is_blocked(store, monkeypatch):
    def expiry():
        return store.writer.transact(lambda db: db.execute("SELECT expires FROM leases"))

    monkeypatch.setattr(leases, "LEASE_SECONDS", 0.1)
    lease = await store.create("r", launched())
    first = expiry()
    while expiry() == first:
        time.sleep(0.01)
    assert expiry() > first
    await store.release(lease)


async def test_visits_are_held_apart_and_force_fences_the_holder(store):
    await whole_run(store, "r", ending=None)
    a, b = await store.acquire("r", "a@1"), await store.acquire("r", "b@1")
    with pytest.raises(RunHeld, match="visit a@1"):
        await store.acquire("r", "a@1")
    forced = await store.acquire("r", "a@1", force=True)

    await store.append("r", [done("b@1")], b)
    await store.append("r", [done("a@1")], forced)
    with pytest.raises(LeaseLost):
        await store.append("r", [done("a@1")], a)
    await asyncio.gather(*map(store.release, [a, b, forced]))


async def test_a_released_lease_never_works_again(store):
    old = await store.create("r", launched())
    await store.release(old)
    new = await store.acquire("r")
    with pytest.raises(LeaseLost):
        await store.append("r", [done("a@1")], old)
    await store.release(new)
    with pytest.raises(UnknownRun):
        await store.acquire("nobody")


async def test_a_cancelled_acquire_leaves_the_run_free(store):
    await whole_run(store, "r", ending=None)
    acquiring = asyncio.create_task(store.acquire("r"))
    await asyncio.sleep(0)
    acquiring.cancel()
    await asyncio.wait([acquiring])
    lease = await store.acquire("r")
    assert lease.fence == 3
    await store.release(lease)


async def test_an_empty_append_checks_the_fence_and_expiry_alone_does_not_matter(store):
    lease = await store.create("r", launched())
    await store.writer.submit(lambda db: db.execute("UPDATE leases SET expires = 0"))
    await store.append("r", [], lease)
    await store.release(await store.acquire("r", force=True))
    with pytest.raises(LeaseLost):
        await store.append("r", [], lease)
    await store.release(lease)
