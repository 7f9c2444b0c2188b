"""Random workflows. A program is a tree of tuples, which `Interpreter` runs as ordinary asyncio."""

import asyncio
from contextlib import suppress

RACES = ("first", "timeout", "group", "as_completed")
"""The blocks whose result depends on which call ends first."""

BLOCKS = ("sequence", "gather", "loop", "try", "semaphore")


def random_program(rng, depth=3, *, races=True):
    if depth == 0 or (depth < 3 and rng.random() < 0.2):
        return random_leaf(rng, races=races)
    kind = rng.choice(BLOCKS + ("gather",) + (RACES if races else ()))
    children = [random_program(rng, depth - 1, races=races) for _ in range(rng.randint(2, 3))]
    return kind, children


def random_leaf(rng, *, races=True):
    """There are few arguments, so that several branches often make equal calls."""
    kinds = ("step", "step", "step", "other", "fail", "sleep", *(["shared"] * 2 if races else ()))
    return rng.choice(kinds), rng.randrange(3)


class Interpreter:
    """`call(name, argument)` makes a step. The steps named "fail" raise `ValueError`."""

    def __init__(self, call):
        self._call = call
        self.shared = []

    async def run(self, node):
        kind, inside = node
        if isinstance(inside, list):
            return await getattr(self, f"_{kind}")(inside) if inside else []
        if kind == "sleep":
            return await asyncio.sleep(inside / 1000)
        if kind == "shared":  # What it asks for depends on the order in which others ended.
            self.shared.append(await self._call("step", len(self.shared)))
            return len(self.shared)
        return await self._call(kind, inside)

    async def caught(self, node):
        try:
            return await self.run(node)
        except (ValueError, ExceptionGroup) as error:
            return f"caught {error!r}"

    async def _sequence(self, nodes):
        return [await self.run(node) for node in nodes]

    async def _try(self, nodes):
        try:
            return await self.caught(("sequence", nodes[1:]))
        finally:
            await self.caught(nodes[0])

    async def _loop(self, nodes):
        return [await self.caught(nodes[0]) for _ in nodes]

    async def _gather(self, nodes):
        return await asyncio.gather(*map(self.caught, nodes))

    async def _semaphore(self, nodes):
        room = asyncio.Semaphore(2)

        async def limited(node):
            async with room:
                return await self.caught(node)

        return await asyncio.gather(*map(limited, nodes))

    async def _group(self, nodes):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.run(node)) for node in nodes]
        return [task.result() for task in tasks]

    async def _first(self, nodes):
        tasks = [asyncio.create_task(self.caught(node)) for node in nodes]
        done, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in others:  # A set, on purpose.
            task.cancel()
        return [task.result() for task in done]

    async def _as_completed(self, nodes):
        return [await each for each in asyncio.as_completed(list(map(self.caught, nodes)))]

    async def _timeout(self, nodes):
        got = []
        with suppress(TimeoutError):
            async with asyncio.timeout(0.008):
                for node in nodes:
                    got.append(await self.run(node))
        return got


def edited(program, rng, *, races):
    """A copy with a step inserted, removed or moved, or with its argument changed."""
    copy = _copied(program)
    places = [(block, i) for block in _blocks(copy) for i in range(len(block))]
    block, index = rng.choice([(b, i) for b, i in places if not isinstance(b[i][1], list)])
    edit = rng.choice(("insert", "remove", "move", "change"))
    if edit == "insert":
        block.insert(index + rng.randrange(2), random_leaf(rng, races=races))
    elif edit == "change":
        block[index] = block[index][0], block[index][1] + rng.randint(1, 2)
    else:
        leaf = block.pop(index)
        if edit == "move":
            other = rng.choice(list(_blocks(copy)))
            other.insert(rng.randint(0, len(other)), leaf)
    return copy


def _copied(node):
    return (node[0], list(map(_copied, node[1]))) if isinstance(node[1], list) else node


def _blocks(node):
    if isinstance(node[1], list):
        yield node[1]
        for child in node[1]:
            yield from _blocks(child)
