"""How fast `rabbet ui` serves a large store, and how fast a large run opens in Chromium.

    python -m benchmarks.dashboard [--runs 100000] [--visits 5000] [--store FILE]

A few flows are really run, on scripted models. Their journals are then written again and again,
through the store's own append, at times spread over 30 days, each with texts and tags of its own.
`--store` keeps the result for the next time. It prints the table of docs/dashboard.md, and exits
with 1 if a page's first request or its median is over the limit.
"""

import argparse
import asyncio
import random
import statistics
import string
import sys
import tempfile
import time
from functools import partial
from itertools import accumulate
from os import environ
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

from msgspec import json
from playwright.sync_api import sync_playwright

from rabbet import ScriptedModel, load_flow
from rabbet.models import ModelError, call
from rabbet.store import EvalResult, EvalRun, evals, open_store
from rabbet.store.facts import AnyFact
from rabbet.store.journal import entries as journal
from rabbet.store.journal import leases
from tests.support.dashboard import LAUNCH, started

PAGE_MS, OPEN_MS = 200, 1000
MONTH = 30 * 86400
SUITES, EVALS, CASES = 5, 40, 100
TIMES = 9
USERS = 2000
ASKED, ANSWERED = "<asked>", "<answered>"

_letters = random.Random(1)
WORDS = ["".join(_letters.choices(string.ascii_lowercase, k=3 + n % 6)) for n in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))

AGENT = "---\nname: {0}\ndescription: An agent\ntools: [numbers]\n---\nYou are the {0}.\n"
TOOLS = '''from rabbet import tool

@tool(idempotent=True)
def numbers(count: str) -> list[int]:
    """The first numbers."""
    return list(range(int(count)))
'''
NODES = {
    "reply": "[{id: work, agent: writer, reads: [input]}]",
    "review": "[{id: work, agent: editor, reads: [input]}]",
    "approve": "[{id: work, agent: clerk, reads: [input]}, {id: sure, ask: 'Go?', confirm: true}]",
    "survey": "[{id: all, tool: numbers, args: {count: input}}, {id: each, map-from: all, "
    "max: 100000, concurrency: 50, do: [{id: work, agent: reader, reads: [item]}]}]",
}


def write_flows(root):
    files = {
        f"agents/{name}.md": AGENT.format(name) for name in ("writer", "editor", "clerk", "reader")
    }
    for name, nodes in NODES.items():
        head = f"name: {name}\ndescription: A flow\ninput: string\nnodes: {nodes}"
        files[f"flows/{name}.md"] = f"---\n{head}\n---\n## work\nDo the work.\n"
    for name, text in (files | {"tools/numbers_tool.py": TOOLS}).items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)


def one_call_then_text(request):
    return call("numbers", count="3") if len(request.messages) == 1 else ANSWERED


async def fill(store, root, runs, visits):
    async def run(flow, model="large", reply=one_call_then_text, input=ASKED):
        tags = {"user": "<user>", "batch": "<batch>"}
        loaded = load_flow(root / f"flows/{flow}.md")
        return (
            await loaded.run(input, model=ScriptedModel(reply, model), ask="park", tags=tags)
        ).id

    write_flows(root)
    weights = {
        await run("reply"): 500,
        await run("reply", "small"): 200,
        await run("review", "medium"): 250,
        await run("review", reply=[ModelError("overloaded")]): 49,
        await run("approve"): 1,
    }
    await run("survey", input=str(visits))
    journals = [json.encode([e.fact for e in await store.read(each)]).decode() for each in weights]
    chance, now = random.Random(0), time.time()

    def copy(db, numbers):
        for number in numbers:
            facts = varied(chance.choices(journals, weights.values())[0], number, chance)
            start = now - 60 - MONTH * (1 - number / runs)
            pace = chance.lognormvariate(-1.5, 0.8)
            first, *rest = (
                journal.encode(start + seq * pace, [fact])[0] for seq, fact in enumerate(facts)
            )
            lease = journal.create(db, chance.randbytes(8).hex(), first)
            journal.append(db, lease.run, rest, lease)
            leases.drop(db, lease)

    for done in range(len(weights) + 1, runs, 1000):
        await store.writer.submit(partial(copy, numbers=range(done, min(done + 1000, runs))))
    await store.writer.submit(partial(add_evals, chance=chance, now=now, run=next(iter(weights))))


def varied(journal, number, chance):
    """Words are as common as in a language: the nth is 1/n as common as the first."""
    asked, answered = (" ".join(chance.choices(WORDS, cum_weights=ZIPF, k=k)) for k in (30, 60))
    own = {
        ASKED: f"{asked} {'我想申请退款' if number % 500 == 0 else ''}",
        ANSWERED: answered,
        "<user>": f"u{chance.randrange(USERS)}",
        "<batch>": f"b{number // 10_000}",
    }
    for placeholder, text in own.items():
        journal = journal.replace(placeholder, text)
    return json.decode(journal, type=list[AnyFact])


def add_evals(db, chance, now, run):
    for number in range(SUITES * EVALS):
        when, id = now - MONTH * (1 - number / SUITES / EVALS), chance.randbytes(8).hex()
        suite = f"suite-{number % SUITES}"
        begun = EvalRun(id=id, suite=suite, model="scripted/large", started=when, ended=when + 60)
        evals.begin(db, begun, replace=True)
        for case in range(CASES):
            [status] = chance.choices(["passed", "failed", "skipped"], [85, 12, 3])
            detail = {"input": "Where is my order?", "expect": "billing", "output": "billing"}
            result = EvalResult(
                eval_id=id, case=f"case-{case}", status=status, run=run, detail=detail
            )
            evals.add(db, result, when, replace=True)


async def pages(store):
    """The pages to time, by name, and the path of the large run."""
    [old] = await store.runs(until=time.time() - MONTH * 0.9, limit=1)
    [large] = await store.runs(name="survey")
    newer, older, *_ = await store.evals("suite-0")
    return f"/runs/{large.run}", {
        **{f"Overview, {span}": f"/?range={span}" for span in ("1h", "24h", "7d", "30d", "all")},
        "Overview, all, by 2,000 users": "/?tag=user",
        "Runs": "/runs",
        "Runs, nine tenths of the way down": f"/runs?before={old.cursor}",
        "Runs, with four filters": "/runs?status=failed&name=review&model=scripted/large&range=7d",
        "Runs, for a model with no match": "/runs?model=scripted/none",
        "Runs, for an agent with no match": "/runs?agent=nobody",
        "Runs, of an old batch": "/runs?batch=b0",
        "Runs, by cost": "/runs?sort=-cost",
        "Search, with no match": "/runs?q=nowhere",
        "Search, for the commonest word": f"/runs?q={WORDS[0]}",
        "Search, for a word in 1 run of 50": f"/runs?q={WORDS[401]}",
        "Search, for a rare word": f"/runs?q={WORDS[-3]}",
        "Search, for a phrase of common words": f"/runs?q={'+'.join(WORDS[:4])}",
        "Search, for two Chinese characters": f"/runs?q={quote('退款')}",
        "Search, for a part of an id": f"/runs?q={old.run[4:12]}",
        "Search, by cost": f"/runs?q={WORDS[401]}&sort=-cost",
        "Search, for the commonest word, by cost": f"/runs?q={WORDS[0]}&sort=-cost",
        "Chats": "/conversations",
        "Playground": "/playground",
        "One run": f"/runs/{old.run}",
        "Inbox": "/inbox",
        "Evals": "/evals",
        "A suite": "/evals/suite?name=suite-0",
        "A case": "/evals/suite?name=suite-0&case=case-7",
        "One eval": f"/evals/{newer.id}",
        "Two evals": f"/evals/compare?a={older.id}&b={newer.id}",
    }


def measure(name, limit, work):
    """Prints a row of the table, and says whether the first and the median are within `limit`."""
    times = []
    for _ in range(TIMES):
        began = time.perf_counter()
        work()
        times.append((time.perf_counter() - began) * 1000)
    median = statistics.median(times)
    first, usual = (f"{t:,.0f}{f' (over {limit:,})' * (t >= limit)}" for t in (times[0], median))
    print(f"| {name} | {first} | {usual} |", flush=True)
    return max(times[0], median) < limit


def fetch(url):
    with urlopen(url) as response:
        response.read()


def paint(page, url):
    page.goto(url)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    assert page.locator("#transcript .visit").count()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--visits", type=int, default=5_000)
    parser.add_argument("--store", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        environ["RABBET_STORE"] = str(options.store or Path(folder, "runs.db"))
        store = open_store()
        if not asyncio.run(store.runs()):
            asyncio.run(fill(store, Path(folder), options.runs, options.visits))
        began = time.perf_counter()
        asyncio.run(store.update_index())
        print(f"Indexing what was new took {time.perf_counter() - began:,.1f} s")
        large, paths = asyncio.run(pages(store))
        print(f"{asyncio.run(store.overview()).total.runs:,} runs")
        with started() as ui, sync_playwright() as playwright:
            page = playwright.chromium.launch(**LAUNCH).new_page()
            print("\n| Page | First, ms | Median, ms |\n| --- | ---: | ---: |")
            within = [
                measure(name, PAGE_MS, partial(fetch, ui.opening(path)))
                for name, path in paths.items()
            ]
            name = f"The run of {options.visits:,} visits, loaded and painted in Chromium"
            within.append(measure(name, OPEN_MS, partial(paint, page, ui.opening(large))))
    return 0 if all(within) else 1


if __name__ == "__main__":
    sys.exit(main())
