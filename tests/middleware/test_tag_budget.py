"""A budget for each user, counted in the store."""

import time
from contextlib import nullcontext
from datetime import datetime

import pytest

import rabbet
from rabbet import Agent, AgentError, Compact, Middleware, ScriptedModel, record, tool, workflow
from rabbet.events import Spend
from rabbet.middleware import TagBudget
from rabbet.models import call, set_price
from rabbet.store import open_store
from tests.support import server as wire

ADA, BOB = {"user": "ada"}, {"user": "bob"}
WAYS = ["prompt", "stream", "recorded", "run", "workflow"]
pytestmark = pytest.mark.usefixtures("project")


def model(replies=lambda request: "Yes.", name="budgeted/priced"):
    return ScriptedModel(replies, name)


@pytest.fixture(autouse=True)
def prices():
    set_price("budgeted/priced", input=1_000_000, output=1_000_000)  # A dollar a token.


async def turn(way, agent, text="Hello.", **options):
    """Gives the turn's spend, or raises how it failed."""

    @workflow
    async def outer(text: str) -> str:
        return (await agent.prompt(text, **options)).output

    if way == "stream":
        result = [chunk async for chunk in agent.stream(text, **options)][-1].result
        return Spend.of(result.tokens, result.cost)
    if way in ("prompt", "recorded"):
        with record() if way == "recorded" else nullcontext():
            result = await agent.prompt(text, **options)
        return Spend.of(result.tokens, result.cost)
    run = await (agent.run(text, **options) if way == "run" else outer.run(text))
    if run.error:
        raise AgentError(run.error.kind, run.error.message)
    return run.spend


class Judge(Middleware):
    def __init__(self):
        self.agent = Agent("judge", model=model())

    async def check_input(self, text, context):
        await self.agent.prompt(text)

    async def check_output(self, output, context):
        await self.agent.prompt(output)


@pytest.mark.parametrize("way", WAYS)
async def test_every_request_counts_once_and_then_that_user_alone_is_blocked(way):
    helper, judge, summaries = Agent("helper", model=model()), Judge(), model()
    replies = [call("transfer_to_back"), call("helper", task="Why?"), "Done.", "Bye.", "Hi."]
    back = Agent("back", tools=[helper], compact=Compact(above=1000, model=summaries))
    middleware = [TagBudget("user", usd=100_000), judge]
    front = Agent("front", model=model(replies), handoffs=[back], middleware=middleware)

    spend = await turn(way, front, "Hello. " * 900, tags=ADA, conversation="c")
    spend += await turn(way, front, tags=ADA, conversation="c")
    assert summaries.requests and helper.model.requests and len(judge.agent.model.requests) == 4
    assert await open_store().spent(ADA) == spend

    front.middleware = (TagBudget("user", usd=spend.usd, per=None), judge)
    with pytest.raises(AgentError, match="for user 'ada' is spent") as error:
        await turn(way, front, tags=ADA)
    assert error.value.kind == "blocked"
    assert await open_store().spent(ADA) == spend
    assert await turn(way, front, tags=BOB) == await open_store().spent(BOB)


@tool
def look() -> str:
    return "seen"


@pytest.mark.parametrize("way", WAYS)
async def test_a_turn_is_stopped_between_its_steps(way):
    looping = model(lambda request: ["Looking.", call("look")])
    agent = Agent(
        "a", model=looping, tools=[look], middleware=[TagBudget("user", tokens=1, per=None)]
    )
    with pytest.raises(AgentError, match="budget of 1 tokens"):
        await turn(way, agent, tags=ADA)
    assert len(looping.requests) == 1


@pytest.mark.parametrize(
    ("per", "last", "again"),
    [
        ("minute", "2031-12-24 10:30:59", "2031-12-24 10:31"),
        ("hour", "2031-12-24 10:59:59", "2031-12-24 11:00"),
        ("day", "2031-12-24 23:59:59", "2031-12-25 00:00"),
        ("week", "2031-12-28 23:59:59", "2031-12-29 00:00"),
        ("month", "2031-12-31 23:59:59", "2032-01-01 00:00"),
    ],
)
async def test_a_new_period_has_a_new_budget(per, last, again, monkeypatch):
    async def at(moment):
        monkeypatch.setattr(time, "time", datetime.fromisoformat(f"{moment}Z").timestamp)
        return (await agent.prompt("Hello.", tags=ADA)).output

    agent = Agent("a", model=model(), middleware=[TagBudget("user", tokens=1, per=per)])
    await at("2031-12-24 10:30:00")
    with pytest.raises(AgentError, match=f"per {per} .* starts again at {again} UTC"):
        await at(last)
    assert await at(again) == "Yes."


async def test_a_resume_counts_nothing_twice():
    @tool(needs_approval=True)
    def pay() -> str:
        return "paid"

    budget = TagBudget("user", usd=1000, per=None)
    agent = Agent("a", model=model([call("pay"), "Paid."]), tools=[pay], middleware=[budget])
    parked = await agent.run("Pay.", tags=ADA, ask="park")
    ended = await rabbet.answer(parked.id, rabbet.Approve())
    assert await open_store().spent(ADA) == ended.spend != parked.spend


async def test_a_recorded_turn_counts_though_its_id_is_taken():
    agent = Agent("a", model=model(), middleware=[TagBudget("user", usd=1000)])
    first, second = [await turn("recorded", agent, tags=ADA, run_id="same") for _ in range(2)]
    assert await open_store().spent(ADA) == first + second


async def test_a_run_that_a_tool_starts_is_the_same_users():
    @tool
    async def research() -> str:
        return (await Agent("inner", model=model()).run("Find out.")).output

    agent = Agent("a", model=model([call("research"), "Done."]), tools=[research])
    assert await turn("run", agent, tags=ADA) == await open_store().spent(ADA)
    assert len((await rabbet.erase(ADA)).runs) == 2


@pytest.mark.parametrize("way", ["prompt", "run"])
async def test_what_cannot_be_counted_is_refused(way, serve, tmp_path):
    class Swap(Middleware):
        def wrap_model(self, request, context, proceed):
            return proceed(request, model=model(name="budgeted/unknown"))

    async def refused(why, *more, tags=ADA, store=None, **fields):
        middleware = [TagBudget("user", usd=1000, store=store), *more]
        with pytest.raises(AgentError, match=why):
            await turn(way, Agent("a", middleware=middleware, **fields), tags=tags)

    priced, unknown, judge = model(), model(name="budgeted/unknown"), Judge()
    judge.agent.model = unknown
    await refused("has no such tag", model=priced, tags={})
    await refused("needs a price", model=unknown)
    await refused("needs a price", model=priced, tools=[Agent("helper", model=unknown)])
    await refused("needs a price", model=priced, compact=Compact(model=unknown))
    await refused("needs a price", judge, model=priced)
    await refused("needs a price", Swap(), model=priced)
    if way == "run":
        await refused("the same store", model=priced, store=tmp_path / "other.db")
    assert priced.requests == unknown.requests == []

    serve([wire.text("Yes.", usage=None)])
    with pytest.raises(AgentError, match="reports no token counts"):
        await turn(way, Agent("a", middleware=[TagBudget("user", tokens=1000)]), tags=ADA)


async def test_processes_and_agent_files_share_the_budget(project, serve):
    project.tools(
        "from rabbet.middleware import TagBudget\nallowance = TagBudget('user', tokens=1, per=None)"
    )
    project.agent("b", "tools: []\nmiddleware: [allowance]")
    project.flow("- { id: note, agent: b }")
    server = serve(["Yes."])
    await Agent("a", middleware=[TagBudget("user", tokens=1)]).prompt("Hello.", tags=ADA)
    ran = project.json("run", "main", "go", "--tag", "user=ada", status=1)
    assert (ran["error"]["kind"], len(server.requests)) == ("blocked", 1)


@pytest.mark.parametrize(
    "options", [{}, {"usd": -1}, {"usd": "1"}, {"usd": float("nan")}, {"usd": 1, "per": "year"}]
)
def test_bad_limits_are_refused(options):
    with pytest.raises((TypeError, ValueError), match=r"usd|per"):
        TagBudget("user", **options)
