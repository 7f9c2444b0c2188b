"""Memories, spend and erasing, all by tag."""

import asyncio
import copy
import pickle
import runpy
import sqlite3
import time
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from rabbet import (
    Agent,
    Context,
    Memory,
    ScriptedModel,
    ToolError,
    erase,
    record,
    resume,
    tool,
    workflow,
)
from rabbet.models import call
from rabbet.store import Erased, migrations, open_store
from rabbet.store.memories import Memories
from tests.store.formats.scrub import copy_fixture
from tests.support import server as wire
from tests.support.pages import ROOT

ADA, BOB = {"user": "ada-7731"}, {"user": "bob"}


def host(*replies, tools=()):
    return Agent("host", model=ScriptedModel([*replies, "Done."]), tools=[Memory(), *tools])


async def told(agent, **options):
    assert (await agent.run("Hello.", **options)).ok
    return str(agent.model.requests[-1].messages[-1])


async def test_a_memory_is_kept_in_the_runs_store_for_its_owner_alone(store, target):
    await told(host(call("remember", text="Likes tea.")), store=target, tags=ADA)
    [kept] = await Memory(store=target).list(ADA["user"])
    assert "Likes tea." in await told(host(call("recall", query="TEA")), store=target, tags=ADA)
    assert "Likes" not in await told(host(call("recall")), store=target, tags=BOB)
    assert "no memory" in await told(host(call("forget", id=kept.id)), store=target, tags=BOB)
    assert "no tag" in await told(host(call("remember", text="x")), store=target)
    assert "Forgotten" in await told(host(call("forget", id=kept.id)), store=target, tags=ADA)
    assert await Memory(store=target).list(ADA["user"]) == []


@pytest.mark.parametrize("way", ["prompt", "stream", "recorded", "workflow"])
async def test_each_way_to_run_an_agent_remembers_and_is_erased(way, project):
    agent, options = host(call("remember", text="Zanzibar.")), {"tags": ADA, "conversation": "c"}

    @workflow
    async def outer(text: str) -> str:
        return (await agent.prompt(text, **options)).output

    with record() if way == "recorded" else nullcontext():
        if way == "workflow":
            assert (await outer.run("Zanzibar?")).ok
        elif way == "stream":
            assert [chunk async for chunk in agent.stream("Zanzibar?", **options)]
        else:
            await agent.prompt("Zanzibar?", **options)
        assert [each.text for each in await Memory().list(ADA["user"])] == ["Zanzibar."]
        erased = await erase(ADA)
        assert await agent.conversations.load("c") == []
    runs = int(way in ("recorded", "workflow"))
    assert (len(erased.runs), erased.conversations, erased.memories) == (runs, ["c"], 1)
    place = open_store().place
    files = b"".join(file.read_bytes() for file in place.parent.glob(f"{place.name}*"))
    assert b"anzibar" not in files and b"ada-7731" not in files


async def test_a_resume_in_the_middle_of_remembering_keeps_one_memory(store, target, monkeypatch):
    add, added = Memories.add, []

    async def add_and_be_cut_off(*arguments):
        added.append(await add(*arguments))
        if len(added) == 1:
            going.cancel()
            await asyncio.Future()
        return added[-1]

    monkeypatch.setattr(Memories, "add", add_and_be_cut_off)
    agent = host(call("remember", text="Tea."))
    going = asyncio.create_task(agent.run("Hello.", store=target, tags=ADA, run_id="r"))
    await asyncio.wait([going])
    assert (await resume("r", store=target)).ok
    [kept] = await Memory(store=target).list(ADA["user"])
    assert added == [kept, kept]


async def test_a_call_that_is_made_again_changes_nothing(store, target):
    memory = Memory(store=target)
    first, second = (Context(None, "r", key, tags=BOB) for key in "12")
    said = await memory.remember.call({"text": "Tea."}, first)
    [kept] = await memory.list("bob")
    for _ in range(2):
        assert await memory.forget.call({"id": kept.id}, second) == "Forgotten."
        assert await memory.remember.call({"text": "Tea."}, first) == said
    assert await memory.list("bob") == []
    with pytest.raises(ToolError, match="2000 characters"):
        await memory.remember.call({"text": "x" * 2001}, first)


async def test_words_are_found_in_many_languages_and_by_a_copy():
    memory = Memory()
    texts = {
        "CAFES": "Aime le café.",
        "allergies": "Has a nut allergy.",
        "北京": "她住在北京市。",
        "ラーメン": "毎日ラーメンを食べる",
        "москва": "Живёт в Москве.",
        "चाय": "उसे चाय पसंद है",
        "قهوة": "يحب القهوة",
    }
    for text in texts.values():
        await memory.add("bob", text)
    assert len(memory.tools) == 3
    twin = pickle.loads(pickle.dumps(copy.deepcopy(memory)))
    for query, text in texts.items():
        assert [each.text for each in await twin.search("bob", query)] == [text]
    assert await twin.search("bob", "'; DROP % * \0") == []


@pytest.fixture
async def embedder(monkeypatch):
    """An embedding server that knows two topics. Gives the batches that it was sent."""
    batches, topics = [], [("refund", "money"), ("hinge", "door")]

    async def embeddings(request):
        batches.append(texts := (await request.json())["input"])
        rows = [[0.1 + any(w in t.lower() for w in words) for words in topics] for t in texts]
        return web.json_response({"data": [{"embedding": row} for row in rows]})

    app = web.Application()
    app.router.add_post("/embeddings", embeddings)
    async with TestServer(app) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", str(server.make_url("")).rstrip("/"))
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
        yield batches


async def test_search_by_meaning_embeds_each_memory_once(store, target, embedder):
    memory = Memory(embeddings="openai/e", limit=1, store=target)
    refund, hinge = [await memory.add("bob", text) for text in ("Wants a refund.", "Has hinges.")]
    assert await memory.search("bob", "money") == [refund]
    assert await memory.search("bob", "door") == [hinge]
    assert embedder[1] == ["door"]


async def test_the_retrieval_example(embedder):
    example = runpy.run_path(str(ROOT / "examples/retrieval.py"))
    model = example["clerk"].model = ScriptedModel([call("search", query="door"), "Ten years."])
    await example["main"]("How long is the warranty?")
    assert '["Hinges have' in str(model.requests[1].messages[-1])


def test_an_agent_file_remembers_and_the_command_erases(project, serve):
    project.tools("from rabbet import Memory\nmemory = Memory(scope='user')\n")
    project.agent("b", "tools: [remember, recall]")
    project.flow("- { id: note, agent: b }")
    serve([wire.call("remember", text="Tea."), "Noted."])
    project.json("run", "main", "go", "--tag", "user=bob")
    erased = project.json("erase", "--tag", "user=bob")
    assert (len(erased["runs"]), erased["memories"]) == (1, 1)


async def test_erasing_stops_runs_and_leaves_no_trace(store, target):
    began = asyncio.Event()

    @tool(idempotent=True)
    async def linger() -> str:
        began.set()
        return await asyncio.Future()

    secret = "zanzibar " * 200
    await told(host(call("remember", text=secret)), store=target, tags=ADA, conversation="a")
    await told(host(call("remember", text="Tea.")), store=target, tags=BOB, conversation="b")
    before = await store.spent(ADA)
    agent = host(call("linger"), tools=[linger])
    going = asyncio.create_task(agent.run(secret, store=target, tags=ADA, conversation="c"))
    await began.wait()
    assert (await store.spent(ADA)).tokens.total > before.tokens.total > 0
    assert (await store.spent(ADA, time.time() + 60)).tokens.total == 0
    assert (await store.spent(BOB)).tokens == (await store.runs(tags=BOB))[0].spend.tokens

    erased = await erase(ADA, store=target)
    assert (len(erased.runs), erased.conversations, erased.memories) == (2, ["a", "c"], 1)
    assert (await going).status == "stopped"
    assert await erase(ADA, store=target, dry_run=True) == Erased([], [], 0)
    assert (await store.spent(ADA)).tokens.total == 0
    assert await store.conversations.load("c") == []
    assert [each.tags for each in await store.runs()] == [BOB]
    assert len(await Memory(store=target).list("bob")) == 1
    if isinstance(store.place, Path):
        files = b"".join(file.read_bytes() for file in store.place.parent.iterdir())
        assert [word in files for word in (b"zanzibar", b"ada-7731", b"Tea.")] == [0, 0, 1]


async def test_the_fixtures_are_erased_by_tag(tmp_path):
    old = await erase({"user": "u1"}, store=copy_fixture("2.db", tmp_path))
    assert old == Erased(["edited", "later", "superseded"], ["c-1", "c-2"], 0)
    new = copy_fixture("3.db", tmp_path)
    assert [each.text for each in await Memory(store=new).list("u3")] == ["Likes thé."]
    assert (await open_store(new).spent({"user": "u3"})).tokens.total > 0


@pytest.mark.parametrize("version", [1, 2])
async def test_postgres_migrates(version, url, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", migrations.STEPS[:version])
        store = open_store(f"{url}?application_name={tmp_path.name}")
        with closing(sqlite3.connect(copy_fixture(f"{version}.db", tmp_path))) as source:
            for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                if rows := source.execute(f"SELECT * FROM {table}").fetchall():
                    sql = f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})"
                    store.writer.transact(lambda db, q=sql, r=rows: db.execute_many(q, r))
        store.close()
    assert (await store.trace("finished")).output == "café"
    await Memory(store=store.place).add("u1", "Tea.")
    erased = await erase({"user": "u1"}, store=store.place)
    assert (erased.conversations, erased.memories) == (["c-1", "c-2"] if version == 2 else [], 1)
    store.close()
