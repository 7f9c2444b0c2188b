"""`runs(text=...)`, and the columns that format 4 added, on both databases."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from rabbet import erase
from rabbet.agent.facts import AttemptLost, HandedOff, ToolEnded
from rabbet.models.messages import Call
from rabbet.store import migrations, open_store
from rabbet.store.facts import Answered, Ended, Options, Resumed
from rabbet.store.search import indexing, texts
from rabbet.store.views import queries
from tests.store.formats.scrub import copy_fixture
from tests.support.journals import done, launched, parked, prompted, replied, whole_run


async def found(store, text=None, **filters):
    return [run.run for run in await store.runs(text=text, **filters)]


@pytest.fixture(params=["by the index", "one by one"])
def either_way(request, monkeypatch):
    """The first runs are checked without the index, if they fill the page."""
    if request.param == "by the index":
        monkeypatch.setattr(queries, "_CHECKED_FIRST", 0)


async def test_all_of_a_runs_text_is_found(store, either_way):
    call = Call("c", "look_up", '{"city": "Z\\u00fcrich"}')
    facts = [
        prompted("a@1", text="我想申请退款。 Die STRASSE"),
        replied("a@1", text="An inner\n   reply, cafe\u0301", calls=(call,)),
        ToolEnded("a@1", 0, {"rows": ['She said "no"\nand left'], "total": 4711}),
        prompted("a@1>1.1", "scout", text="a\0b 100%_ \\ 🙂"),
    ]
    long = "x " * 475 + "the late phrase"
    await whole_run(store, "5f0c9e77", *facts, input=long, tags={"user": "Ada-17"})
    await whole_run(store, "other", input="phrase late the")

    for text in [
        *("the LATE phrase", "ate phr", "0c9e", "user=ada", "da-1", "inner reply", "café"),
        *("退款", "退", "申请退款", "straße", "zürich", "look_up", 'said "no" and left'),
        *('"total":4711', "scout", "a\0b", "%_", "\\", "🙂", long),
    ]:
        assert await found(store, text, limit=1) == ["5f0c9e77"], text
    for text in ["款退", "late OR phrase", "phra*", '"the', "' | '", "NEAR(a b)", "a:*", "\ud800x"]:
        assert await found(store, text) == [], text
    assert await found(store, " ") == await found(store, "phrase") == ["other", "5f0c9e77"]
    assert await found(store, "phrase", tags={"user": "Ada-17"}, agent="scout") == ["5f0c9e77"]


async def test_a_search_finds_what_reading_every_text_would(store, either_way, monkeypatch):
    monkeypatch.setattr(texts, "_PASSAGE", 40)
    monkeypatch.setattr(indexing, "_MOST_CHARACTERS", 300)
    monkeypatch.setattr(indexing, "_MOST_RUNS", 3)
    rng, said = random.Random(4), {}
    for run in "01234567":
        said[run] = ["".join(rng.choices("qx退款'\"\\*:-Ġ", k=rng.randrange(700))) for _ in "ab"]
        await whole_run(store, run, *(replied("a@1", text=text) for text in said[run]))
    for _ in range(40):
        text = rng.choice(rng.choice(list(said.values())))
        at = rng.randrange(len(text))
        phrase = text[at : at + rng.choice([1, 2, 3, 4, 5, 6, 120])]
        having = [run for run in "76543210" if any(phrase in each for each in said[run])]
        assert await found(store, phrase, limit=3) == having[:3], phrase


async def test_a_run_is_found_by_what_it_has_written_so_far(store):
    await whole_run(store, "killed", replied("a@1", text="first"), ending=None)
    lease = await store.create("r", launched(input="first"))
    assert await found(store, "first") == ["r", "killed"]
    await store.append("r", [replied("a@1", text="second"), parked("a@1")], lease)
    await store.let_go(lease, [Ended("", "waiting")])
    assert await found(store, "second") == ["r"]
    await store.append("r", [Answered("a@1", "a@1", "third")], None)
    assert await found(store, "third") == ["r"]
    for word in ["fourth", "fifth"]:
        facts = [Resumed("", Options(tree=".")), done("a@1", word), Ended("", "failed")]
        await store.let_go(await store.acquire("r"), facts)
        assert await asyncio.gather(found(store, word), found(store, word)) == [["r"], ["r"]]
    count = "SELECT count(*) FROM passages WHERE instr(text, 'fifth') > 0"
    assert store.writer.transact(lambda db: db.execute(count)) == [(1,)]


async def test_pruning_and_erasing_clear_the_index(store):
    for run, text in [("pruned", "ΨΨΨΨ"), ("erased", "ЖЖЖЖ"), ("kept", "ωωωω")]:
        await whole_run(store, run, input=text, tags={"user": run})
        assert await found(store, text) == [run]
    await store.prune(keep=2)
    await erase({"user": "erased"}, store=store.place)

    assert [await found(store, text) for text in "ψжω"] == [[], [], ["kept"]]
    assert store.writer.transact(lambda db: db.execute("SELECT run FROM passages")) == [("kept",)]
    if not isinstance(store.place, str):
        raw = b"".join(file.read_bytes() for file in store.place.parent.iterdir())
        assert [text.encode() in raw for text in ("ψψ", "жж", "ωω")] == [False, False, True]


async def test_runs_are_filtered_by_agent_and_sorted_by_any_column(store, monkeypatch):
    failover = [prompted("a@1"), AttemptLost("a@1", "down", True), replied("a@1", "q/spare", 9.0)]
    await whole_run(store, "a", *failover, HandedOff("a@1", "host", "p/big"), input="z")
    await whole_run(store, "b", replied("a@1"), replied("a@1", "p/big"), name="debate")
    await whole_run(store, "c", ending="failed")

    assert [run.models for run in await store.runs()] == [(), ("p/small", "p/big"), ("q/spare",)]
    assert await found(store, agent="host") == await found(store, agent="clerk") == ["a"]
    orders = {"-cost": "abc", "tokens": "cab", "name": "bac", "-status": "cba", "input": "bca"}
    for order, ids in orders.items():
        assert await found(store, order=order) == list(ids), order
    for rare in (0, 3000):  # A common word and a rare one are looked up in different ways.
        monkeypatch.setattr(queries, "_RARE", rare)
        assert await found(store, "a", order="-cost", skip=1, limit=1) == ["b"]
    with pytest.raises(ValueError, match="order is one of"):
        await store.runs(order="run; --")


@pytest.mark.parametrize("version", [1, 3])
async def test_old_runs_are_found_and_sorted(version, target, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", migrations.STEPS[:version])
        store = open_store(target)
        with closing(sqlite3.connect(copy_fixture(f"{version}.db", tmp_path))) as source:
            source.execute("UPDATE facts SET body = replace(body, 'Hello.', 'Hello.\\u0000')")
            for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                if rows := source.execute(f"SELECT * FROM {table}").fetchall():
                    sql = f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})"
                    store.writer.transact(lambda db, q=sql, r=rows: db.execute_many(q, r))
        store.close()

    users = await store.tag_totals("user")
    assert any(each.tokens for each in users) == (version == 3)
    for each in users:
        theirs = await store.runs(tags={"user": each.value})
        assert each.tokens == sum(run.spend.tokens.total for run in theirs)
    assert "finished" in await found(store, "REFUNDED")
    runs = await store.runs(order="-tokens")
    tokens = [run.spend.tokens.total for run in runs]
    assert tokens == sorted(tokens, reverse=True)
    assert [bool(run.models) for run in runs[:2]] == [True, True]
    assert (await store.runs(order="-cost"))[0].spend.usd == max(run.spend.usd for run in runs)
    [turn] = (await store.trace("finished")).by_path["each[1]/sort"].turns
    assert "finished" in await found(store, agent=turn.agent)
    assert (await store.summary("finished")).models == (turn.steps[0].model,)
    store.close()
