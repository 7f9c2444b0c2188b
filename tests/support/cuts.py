"""A finished run, as a crash after each of its facts would have left it."""

from rabbet.store import open_store


async def cuts_of(run):
    """Yield the id of each cut copy, and the facts that it lacks."""
    store = open_store()
    facts = [entry.fact for entry in await store.read(run)]
    for cut in range(1, len(facts)):
        lease = await store.create(f"{run}-cut-{cut}.", facts[0])
        await store.append(lease.run, facts[1:cut], lease)
        await store.release(lease)
        yield lease.run, facts[cut:]
