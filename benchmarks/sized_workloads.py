"""Runs one of Rabbet's workloads at one size in this process, and prints its figures as JSON.

`growth.py` starts it as: sized_workloads.py WORKLOAD SIZE BASE_URL FOLDER

Each first runs at a tiny size, so that imports and caches count in neither time nor memory.
"""

import asyncio
import json
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from contestants.with_rabbet import FLOWS, typed_agent
from workloads import Figures, Stopwatch, expect, peak_rss_mib, total_after

import rabbet
from rabbet.runtime import answer
from rabbet.store import open_store

TINY = 2
AT_ONCE = 50
START = {"count": 0, "note": ""}


class Trial(NamedTuple):
    size: int
    base_url: str
    folder: Path

    def store(self, size: int) -> Path:
        return self.folder / f"{size}.db"


async def measured(trial: Trial, work: Callable[[int], Awaitable[object]]) -> Figures:
    await work(TINY)
    before = peak_rss_mib()
    with Stopwatch() as spent:
        await work(trial.size)
    figures: Figures = {"cpu_s": spent.cpu, "memory_mib": peak_rss_mib() - before}
    if (store := trial.store(trial.size)).exists():
        open_store(store).close()  # Which folds SQLite's log into the file.
        figures["store_mib"] = store.stat().st_size / 2**20
    return figures


async def map_(trial: Trial) -> Figures:
    """It ends at a question, and leaves its store for `resume`."""
    flow = rabbet.load_flow(FLOWS / "mapping.md")

    async def work(size: int) -> None:
        items, store = list(range(size)), trial.store(size)
        run = await flow.run(items, model="openai-chat/steps-0", store=store, ask="park")
        expect(run.status, "waiting")

    return await measured(trial, work)


async def resume(trial: Trial) -> Figures:
    async def work(size: int) -> None:
        [parked] = await open_store(trial.store(size)).runs(status="waiting")
        expect((await answer(parked.run, True, store=trial.store(size))).output, {"yes": True})

    return await measured(trial, work)


async def loop(trial: Trial) -> Figures:
    flow = rabbet.load_flow(FLOWS / "paging.md")

    async def work(size: int) -> None:
        run = await flow.run({"start": START, "size": size}, store=trial.store(size))
        expect(run.output["iterations"], size)

    return await measured(trial, work)


async def steps(trial: Trial) -> Figures:
    async def page(number: int) -> str:
        return f"{number:>20000}"

    @rabbet.workflow
    async def paging(size: int) -> int:
        return sum([int(await rabbet.step(page, number)) for number in range(size + 1)])

    async def work(size: int) -> None:
        expect((await paging.run(size, store=trial.store(size))).output, total_after(size))

    return await measured(trial, work)


async def runs(trial: Trial) -> Figures:
    async with typed_agent(trial.base_url, "steps-0") as run:

        async def lane(count: int) -> None:
            for _ in range(count):
                expect(await run(), 0)

        async def work(size: int) -> None:
            await asyncio.gather(*(lane(max(size // AT_ONCE, 1)) for _ in range(AT_ONCE)))

        return await measured(trial, work)


async def batch(trial: Trial, *, is_again: bool = False) -> Figures:
    agent = rabbet.Agent("sorter", model="openai-chat/tokens-10")

    async def work(size: int) -> None:
        table, out = trial.folder / f"{size}.csv", trial.folder / f"{size}-out.csv"
        with table.open("w") as file:
            file.write("id,text\n")
            file.writelines(
                f"{n},Where is the card that I ordered {n} days ago?\n" for n in range(size)
            )
        done = await rabbet.batch(agent, table, out, store=trial.store(size), concurrency=AT_ONCE)
        expect((done.done, done.ran), (size, 0 if is_again else size))

    return await measured(trial, work)


async def conversation(trial: Trial) -> Figures:
    flow = rabbet.load_flow(FLOWS / "talking.md")

    async def work(size: int) -> None:
        input, store = {"start": START, "size": size}, trial.store(size)
        run = await flow.run(input, model="openai-chat/tokens-100", store=store)
        expect(run.output["iterations"], size)

    return await measured(trial, work)


async def checking(trial: Trial, nodes: Callable[[int], tuple[str, list[str]]]) -> Figures:
    """`nodes` gives a flow's YAML at a size, and the ids of its agent nodes."""
    for size in (TINY, trial.size):
        yaml, ids = nodes(size)
        head = f"name: f{size}\ndescription: Large\ninput: string\nnodes:\n{yaml}"
        body = "".join(f"## {id}\nGo on.\n" for id in ids)
        (trial.folder / f"f{size}.md").write_text(f"---\n{head}\n---\n{body}")

    async def work(size: int) -> None:
        rabbet.load_flow(trial.folder / f"f{size}.md")

    return await measured(trial, work)


def in_a_row(size: int) -> tuple[str, list[str]]:
    ids = [f"n{number}" for number in range(size)]
    lines = (
        f"  - {{ id: {id}, agent: writer, reads: [{before}], output: {{ good: boolean }} }}"
        for id, before in zip(ids, ["input", *ids], strict=False)
    )
    return "\n".join(lines), ids


def nested_loops(depth: int) -> tuple[str, list[str]]:
    """Each loop's agent reads what the loop inside it gave one iteration ago."""
    inner = ""
    for level in range(depth):
        reads = f"l{level}.previous.l{level - 1}" if level else "input"
        step = f"{{ id: n{level}, agent: writer, reads: [{reads}], output: {{ good: boolean }} }}"
        inner = f"{{ id: l{level}, loop: n{level}.output.good, max: 2, do: [{step}, {inner}] }}"
    return f"  - {inner}", [f"n{level}" for level in range(depth)]


async def recording(trial: Trial, steps: int = 3, rounds: int = 10) -> Figures:
    """Runs with and without `record()`, by turns. Its thread's work and its last flush count."""
    cpu = {"plain": 0.0, "recorded": 0.0}
    async with typed_agent(trial.base_url, f"steps-{steps}") as run:

        async def work(size: int) -> None:
            for _ in range(size):
                expect(await run(), total_after(steps))

        with rabbet.record(trial.store(TINY)):
            await work(TINY)
        with closing(open_store(trial.store(trial.size))) as store:
            for _ in range(rounds):
                with Stopwatch() as plain:
                    await work(trial.size // rounds)
                with Stopwatch() as recorded, rabbet.record(store):
                    await work(trial.size // rounds)
                cpu["plain"] += plain.cpu
                cpu["recorded"] += recorded.cpu
            expect(len(await store.runs(status="done", limit=None)), trial.size)
    figures: Figures = {f"{name}_ms": spent * 1e3 / trial.size for name, spent in cpu.items()}
    return figures | {"store_kib": trial.store(trial.size).stat().st_size / 1024 / trial.size}


WORKLOADS: dict[str, Callable[[Trial], Awaitable[Figures]]] = {
    "map": map_,
    "resume": resume,
    "loop": loop,
    "steps": steps,
    "runs": runs,
    "batch": batch,
    "again": lambda trial: batch(trial, is_again=True),
    "conversation": conversation,
    "nodes": lambda trial: checking(trial, in_a_row),
    "loops": lambda trial: checking(trial, nested_loops),
    "record": recording,
}


def main() -> None:
    workload, size, base_url, folder = sys.argv[1:]
    os.environ["OPENAI_BASE_URL"] = base_url
    print(json.dumps(asyncio.run(WORKLOADS[workload](Trial(int(size), base_url, Path(folder))))))


if __name__ == "__main__":
    main()
