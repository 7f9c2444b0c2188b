"""The overview, its tables and the list agree with the journals, however the runs ended."""

import random
from collections import Counter, defaultdict

import pytest

from rabbet.agent.facts import AttemptLost, Consulted, HandedOff, Paid, Prompted
from rabbet.store.facts import Ended, Options, Resumed
from rabbet.store.journal import entries, leases
from tests.support.journals import done, launched, parked, prompted, replied, usage

DAY, AGENTS, MODELS = 86400, ["clerk", "host", "scout"], ["p/small", "p/large", "q/spare"]
ENDINGS = ["done", "failed", "stopped", "waiting", "killed"]


def turn(rng, key):
    def price():
        return rng.choice([None, 0.25, 0.5, 9.0])

    def step():
        model = rng.choice(MODELS)
        return rng.choice(
            [
                [replied(key, model, price())],
                [HandedOff(key, rng.choice(AGENTS), model), replied(key, model, price())],
                [AttemptLost(key, "cut", True, rng.choice([None, usage(model)]), price())],
                [Consulted(key, "summary", usage(model), price())],
                [prompted(f"{key}>1.1", rng.choice(AGENTS)), replied(f"{key}>1.1", model, price())],
            ]
        )

    steps = [fact for _ in range(rng.randrange(4)) for fact in step()]
    return [prompted(key, rng.choice(AGENTS), rng.choice(MODELS)), *steps]


def journal(rng):
    """A recorded run, or a durable one that a process took up once or several times."""
    tags = rng.choice([{}, {"user": "ada"}, {"user": "bo", "plan": "pro"}])
    if rng.random() < 0.25:
        first, *steps = turn(rng, "")
        late = [replied(">9.1")]  # From a delegate that outlived its caller.
        ending = rng.choice([[], [Ended("", "done")], [Ended("", "failed"), *late]])
        return [Prompted("", first.agent, first.model, first.message, tags=tags), *steps, *ending]
    facts = [launched(tags=tags)]
    for number in range(rng.randint(1, 3)):
        key, ending = f"a@{number + 1}", rng.choice(ENDINGS)
        facts += [Resumed("", Options(tree="."))] * bool(number) + turn(rng, key)
        if ending != "killed":
            facts += [parked(key) if ending == "waiting" else done(key), Ended("", ending)]
    return facts


def write(db, run, start, facts):
    first, *rest = entries.encode(start, facts)
    lease = entries.create(db, run, first)
    for fact in rest:
        entries.append(db, run, [fact], lease)
    leases.drop(db, lease)


async def summed_from_journals(store, runs):
    """Tokens and dollars: in all, by agent, by model and by user."""
    sums, unpriced = defaultdict(Counter), set()
    for run in runs:
        agents = {}
        for fact in (entry.fact for entry in await store.read(run.run)):
            if isinstance(fact, Prompted | HandedOff):
                agents[fact.key] = fact.agent
            elif isinstance(fact, Paid) and fact.usage:
                model = f"{fact.usage.provider}/{fact.usage.model}"
                rows = [("agent", agents.get(fact.key, "")), ("model", model), ("all", "")]
                for row in rows + [("user", run.tags.get("user"))] * ("user" in run.tags):
                    sums[row].update(tokens=fact.usage.tokens.total, usd=fact.cost or 0)
                unpriced |= {run.run} if fact.cost is None else set()
    return {row: (each["tokens"], each["usd"]) for row, each in sums.items()}, len(unpriced)


async def check(store, since, bucket):
    sums = await store.overview(since, 3 * DAY, bucket, exact=True)
    runs = await store.runs(since=since, limit=None)
    users = await store.tag_totals("user", since=since)
    rows = {
        ("all", ""): sums.total,
        **{("agent", name): stats for name, stats in sums.agents.items()},
        **{("model", name): stats for name, stats in sums.models.items()},
        **{("user", each.value): each for each in users},
    }
    spends = {row: (each.spend.tokens.total, each.spend.usd) for row, each in rows.items()}
    shown = {row: figures for row, figures in spends.items() if any(figures)}
    assert (shown, sums.total.unpriced) == await summed_from_journals(store, runs)
    assert sums.total.runs == len(runs) == sum(each.runs for each in sums.series.values())
    assert sums.total.failed == sum(run.status == "failed" for run in runs)
    assert sums.total.usd == sum(run.spend.usd for run in runs)
    assert sums.total.usd == sum(each.usd for each in sums.series.values())
    for each in users:
        theirs = await store.runs(since=since, tags={"user": each.value})
        failed, unpriced = [r.status == "failed" for r in theirs], [r.spend.partial for r in theirs]
        assert (each.runs, each.failed, each.unpriced) == (len(theirs), sum(failed), sum(unpriced))
    return runs


@pytest.mark.parametrize("seed", range(2))
async def test_every_total_is_the_sum_of_the_journals(store, seed):
    rng = random.Random(seed)
    for number in range(40):
        start, facts = rng.uniform(0, 3 * DAY), journal(rng)
        store.writer.transact(lambda db, given=(f"r{number}", start, facts): write(db, *given))

    runs = await check(store, 0, DAY)
    assert {run.status for run in runs} == {*ENDINGS[:-1], "interrupted"}
    assert {(run.resumable, run.spend.partial) for run in runs} >= {(False, True), (True, False)}
    for change in [store.update_index(), store.prune(keep=20)]:
        await check(store, rng.randrange(DAY // 60) * 60, rng.choice([3600, 10800, DAY]))
        await change
    await check(store, 0, DAY)
    assert await store.tags_in_use() == ["plan", "user"]
    assert await store.tags_in_use("user") == ["ada", "bo"]
