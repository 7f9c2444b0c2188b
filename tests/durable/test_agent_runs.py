"""`agent.run`: parking, answers, resume, rerun, stop, tags and ids."""

import asyncio
import uuid

import pytest
from pydantic import BaseModel, Field, computed_field

import rabbet
from rabbet import Agent, Approve, Context, Deny, Media, Refused, ScriptedModel, tool
from rabbet.models import ModelError, call, submit
from rabbet.store import open_store
from tests.support.scripts import calling, cancel, until


class Receipt(BaseModel):
    cents: int
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Doubled(BaseModel):
    cents: int

    @computed_field
    @property
    def twice(self) -> int:
        return self.cents * 2


@pytest.fixture
def support(refund):
    return Agent("support", model=calling(call("refund", cents=500)), tools=[refund])


async def test_it_parks_and_an_approval_finishes_it(support, paid):
    run = await support.run("Refund order 17", ask="park")
    [wait] = run.waiting
    assert (run.status, paid) == ("waiting", [])
    assert (wait.kind, wait.tool, wait.args, wait.agent) == (
        "approval",
        "refund",
        {"cents": 500},
        "support",
    )
    done = await rabbet.answer(run.id, Approve())
    assert (done.output, len(paid), len(support.model.requests)) == ("paid 500", 1, 2)
    assert done.spend == (await open_store().summary(run.id)).spend
    with pytest.raises(Refused, match="not waiting"):
        await rabbet.answer(run.id, Approve())


async def test_edited_arguments_are_checked_used_and_told(support, paid):
    run = await support.run("Refund", ask="park")
    with pytest.raises(Refused, match="Bad arguments for refund"):
        await rabbet.answer(run.id, Approve(args={"cents": "some"}))
    done = await rabbet.answer(run.id, Approve(args={"cents": 100}))
    assert [cents for cents, _ in paid] == [100]
    assert done.output == 'paid 100\n\n(The approver changed the arguments to {"cents":100}.)'


@pytest.mark.parametrize(
    ("value", "more"), [(Deny("Too much."), {}), ("no", {"reason": "Too much."})]
)
async def test_a_denials_reason_reaches_the_model(support, paid, value, more):
    run = await rabbet.answer((await support.run("Refund", ask="park")).id, value, **more)
    assert (run.output, paid) == ("refund was not approved and did not run. Too much.", [])


async def test_an_approver_changes_a_call_in_place_or_by_its_answer(support, paid):
    def meddling(pending):
        pending.args["cents"] = 1
        return Approve()

    await support.run("Refund", approver=meddling)
    await support.prompt("Refund", approver=lambda _: Approve({"cents": 2}))
    assert "No." in (await support.prompt("Refund", approver=lambda _: Deny("No."))).output
    assert [cents for cents, _ in paid] == [1, 2]


async def test_a_predicate_picks_the_calls_that_wait_and_cannot_undo_a_no(refund, paid):
    limit = [100]
    guarded = tool(refund, needs_approval=lambda cents: cents > limit[0])
    small = Agent("a", model=calling(call("refund", cents=5)), tools=[guarded])
    large = Agent("a", model=calling(call("refund", cents=500)), tools=[guarded])
    assert (await small.run("Go", ask="park")).ok
    run = await large.run("Go", ask="park")
    limit[0] = 1000
    assert "not approved" in (await rabbet.answer(run.id, False)).output
    assert [cents for cents, _ in paid] == [5]


async def test_a_runs_approver_is_not_replaced_by_the_agents_on_a_resume(refund, paid):
    model = ScriptedModel([ModelError("down"), call("refund", cents=1)])
    agent = Agent("a", model=model, tools=[refund], approver=lambda _: True)
    run = await agent.run("Go", approver=lambda _: False)
    assert ((await rabbet.resume(run.id)).status, paid) == ("waiting", [])


@pytest.mark.parametrize("output", [Receipt, Doubled])
async def test_the_output_is_typed_also_when_it_is_read_again(output):
    run = await Agent("a", model=ScriptedModel([submit({"cents": 2})]), output=output).run("Go")
    assert isinstance(run.output, output)
    assert (await rabbet.resume(run.id)).output == run.output
    assert run.to_dict()["output"] == (await open_store().trace(run.id)).output


async def test_a_failure_is_a_value_and_a_resume_tries_again_in_the_same_turn(refund, paid):
    model = ScriptedModel([call("refund", cents=1), "Just prose.", submit(7)])
    run = await Agent("a", model=model, tools=[refund], output=int, approver=lambda _: True).run(
        "Go"
    )
    assert (run.status, run.error.kind) == ("failed", "schema")
    assert ((await rabbet.resume(run.id)).output, len(paid)) == (7, 1)
    assert "failed (schema)" in model.requests[-1].messages[-1].text


async def test_an_error_in_the_users_own_function_fails_the_run():
    run = await Agent("a", lambda deps: deps["name"], model=ScriptedModel([])).run("Go", deps={})
    assert (run.error.kind, run.error.message) == ("unavailable", "KeyError: 'name'")


async def test_a_budget_can_be_raised(support):
    run = await support.run("Refund", max_tokens=1, approver=lambda _: True)
    assert run.error.kind == "budget"
    assert (await rabbet.resume(run.id, max_tokens=100)).output == "paid 500"


async def test_a_missing_key_is_refused_before_anything_is_stored():
    with pytest.raises(Refused, match="ANTHROPIC_API_KEY"):
        await Agent("a", model="anthropic/claude-sonnet-5").run("Go")
    assert await open_store().runs() == []


async def test_it_is_never_resumed_without_its_deps_and_the_answer_is_kept(support, paid):
    run = await support.run("Refund", ask="park", deps={"user": 1})
    with pytest.raises(Refused, match=r"answer is recorded.*deps="):
        await rabbet.answer(run.id, True)
    assert ((await rabbet.resume(run.id, deps={})).ok, len(paid)) == (True, 1)


async def test_tags_and_media_are_stored():
    def whoami(context: Context) -> str:
        """Who."""
        return f"{context.tags['user']} in {context.run_id}"

    model, image = calling(call("whoami")), Media("image/png", b"\x89PNG")
    agent = Agent("a", model=model, tools=[tool(whoami, needs_approval=True)])
    run = await agent.run("Go", ask="park", tags={"user": "Zoë"}, media=[image])
    await agent.run("Go", ask="park", tags={"user": "other"})
    assert (await rabbet.answer(run.id, True)).output == f"Zoë in {run.id}"
    assert model.requests[-1].messages[0].media == (image,)
    for query in ({"tags": {"user": "Zoë"}}, {"text": "ZOË"}):
        assert [each.run for each in await open_store().runs(**query)] == [run.id]


@pytest.mark.parametrize(
    "options",
    [
        {"tags": {"user": 1}},
        {"tags": ["a"]},
        {"conversation": 7},
        {"run_id": "a\0"},
        {"history": ["Hi"]},
        {"client_tools": [print]},
    ],
)
async def test_bad_options_are_refused(support, options):
    with pytest.raises((TypeError, ValueError), match=r"give|must be|unknown option"):
        await support.run("Go", **options)


async def test_the_same_id_joins_a_run_and_another_input_is_refused(support, paid):
    runs = await asyncio.gather(
        *(support.run("Go", run_id="r", approver=lambda _: True) for _ in "abc")
    )
    assert ([run.output for run in runs], len(paid)) == (["paid 500"] * 3, 1)
    for text, tags in (("Other", {}), ("Go", {"user": "other"})):
        with pytest.raises(Refused, match="already a run r"):
            await support.run(text, run_id="r", tags=tags)


async def test_a_rerun_pays_only_if_something_changed():
    model = ScriptedModel(["One.", "Two.", "Three."])
    run = await Agent("a", "Be brief.", model=model).run("Go", conversation="c")
    same = await rabbet.rerun(run.id)
    assert (same.output, same.reused, same.saved, same.tokens.total) == (
        "One.",
        ("a",),
        run.spend,
        0,
    )
    assert (await rabbet.rerun(run.id, start="a")).output == "Two."
    edited = await rabbet.rerun(run.id, program=Agent("a", "Be kind.", model=model))
    assert (edited.output, len(model.requests[-1].messages)) == ("Three.", 1)
    assert len(await open_store().conversations.load("c")) == 2


@pytest.mark.parametrize(
    ("answer", "more", "calls", "told"),
    [
        ("done", {"result": {"receipt": 9}}, 1, '{"receipt":9}'),
        ("done", {}, 1, "The call took effect"),
        ("fail", {}, 1, "The call was cut off"),
        ("retry", {}, 2, "paid"),
    ],
)
@pytest.mark.parametrize("cut", ["cancel", "stop", "turn's timeout", "tool's timeout"])
async def test_a_call_that_is_cut_off_is_in_doubt(cut, answer, more, calls, told):
    keys = []

    @tool(timeout=0.2 if cut == "tool's timeout" else None)
    async def pay(context: Context) -> str:
        """Pay."""
        keys.append(context.idempotency_key)
        await asyncio.sleep(60 if len(keys) == 1 else 0)
        return "paid"

    agent = Agent("a", model=calling(call("pay")), tools=[pay])
    timeout = 0.5 if cut == "turn's timeout" else None
    task = asyncio.create_task(agent.run("Go", run_id="r", timeout=timeout))
    await until(lambda: keys)
    await {"cancel": lambda: cancel(task), "stop": lambda: rabbet.stop("r")}.get(
        cut, lambda: task
    )()
    assert [wait.kind for wait in (await rabbet.resume("r")).waiting] == ["doubt"]
    assert (await rabbet.answer("r", answer, **more)).output.startswith(told)
    assert keys == keys[:1] * calls


def test_each_function_has_a_sync_form(support):
    run = support.run_sync("Go", ask="park")
    assert rabbet.stop_sync(run.id) == []
    assert rabbet.resume_sync(run.id).status == "waiting"
    assert rabbet.answer_sync(run.id, True).ok and rabbet.rerun_sync(run.id).reused
