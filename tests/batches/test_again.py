"""The same batch again: what is kept, what goes on, and what starts afresh."""

import asyncio

import pytest

import rabbet
from rabbet import Agent, OutcomeUnknown, Refused, step, tool, workflow
from rabbet.store import open_store
from tests.support.project import user_texts
from tests.support.server import call, error, submit

PAY = '''
@tool
def pay(to: str) -> str:
    """Pay."""
    with open("paid", "a") as file:
        print(to, file=file)
    return to
'''
PAY_THEN_WRITE = """
- { id: pay, tool: pay, args: { to: input } }
- { id: write, agent: a, reads: [pay] }
"""


def table(*cells):
    return "\n".join(["input", *cells, ""])


def column(rows, name):
    return [row[name] for row in rows]


def shout(request):
    return user_texts(request)[-1].upper()


def test_only_new_and_changed_rows_are_run(go, serve):
    server, agent = serve(shout), Agent("loud")
    _, before = go(agent, table("a", "b", "a", "c"))
    assert len(set(column(before, "run"))) == len(server.requests) == 4

    batch, after = go(agent, "input,note\nnew,\nc,moved\na,\nb2,\na,\na,\n")
    assert column(after, "output") == ["NEW", "C", "A", "B2", "A", "A"]
    assert sorted(map(shout, server.requests[4:])) == ["A", "B2", "NEW"]
    assert (batch.ran, batch.spend.tokens.total) == (3, 7 * 15)
    assert go(agent)[1] == after
    assert go(agent, name="afresh")[0].ran == 6
    assert go(agent, table("a"), table="other.csv")[0].ran == 1


async def test_order_concurrency_and_tags(project, serve):
    going, most = set(), []

    async def reply(request):
        going.add(text := shout(request))
        most.append(len(going))
        while text == "0" and len(most) < 9:  # The first row ends last.
            await asyncio.sleep(0.001)
        going.remove(text)
        return text

    serve(reply)
    file, seen = project.write("in.csv", table(*"012345678")), []
    options = {"concurrency": 2, "tags": {"user": "u"}, "on_progress": seen.append}
    batch = await rabbet.batch(Agent("loud"), file, "out.csv", **options)
    assert [line[:8] for line in project.read("out.csv").split()[1:]] == [
        f"{n},done,{n}" for n in range(9)
    ]
    assert (max(most), [each.done for each in seen]) == (2, list(range(10)))
    assert len(await open_store().runs(tags={"batch": batch.name, "user": "u"})) == 9


async def test_the_same_batch_twice_at_once_runs_each_row_once(project, serve):
    server, agent, file = serve(shout), Agent("loud"), project.write("in.csv", table(*"abcdef"))
    both = await asyncio.gather(*(rabbet.batch(agent, file, "out.csv") for _ in range(2)))
    assert ([each.done for each in both], len(server.requests)) == ([6, 6], 6)


def test_a_trial_is_reused_and_loses_no_result(go, serve):
    server, agent = serve(shout), Agent("loud")
    batch, rows = go(agent, table(*"abcd"), limit=2, out="trial.csv")
    assert (batch.ok, column(rows, "output")) == (True, ["A", "B"])
    assert go(agent)[0].ran == 2
    _, rows = go(Agent("loud", "Edited."), limit=1)
    assert column(rows, "status") == ["done", "outdated", "outdated", "outdated"]
    assert (column(rows, "output"), len(server.requests)) == ([*"ABCD"], 5)
    assert go(agent)[0].ran == 0  # The edit is undone.


def test_the_budget_is_the_whole_batchs(go, serve):
    server, agent = serve(shout), Agent("loud")
    for _ in range(2):
        batch, rows = go(agent, table(*"abcd"), max_tokens=30, concurrency=1)
        assert column(rows, "status") == ["done", "done", "pending", "pending"]
        assert (batch.ok, batch.pending, "budget" in batch.notes[0]) == (False, 2, True)
    assert go(agent, max_tokens=60, concurrency=1)[0].ok
    assert len(server.requests) == 4
    with pytest.raises(Refused, match="price"):
        go(agent, max_usd=1)


def test_a_row_that_the_budget_cut_off_goes_on(go, project, serve):
    server = serve(lambda request: "Fine.")
    project.flow("- { id: one, agent: a }\n- { id: two, agent: a }")
    [row] = go("main", table("x"), max_tokens=10)[1]
    assert (row["status"], row["error"][:6]) == ("failed", "budget")
    assert (go("main")[0].ok, len(server.requests)) == (True, 2)


def test_a_failed_row_is_resumed_and_pays_once(go, project, serve):
    serve(["One.", error(400), "Two."])
    project.tools(PAY)
    project.flow(PAY_THEN_WRITE)
    batch, before = go("main", table("ann", "bo"), concurrency=1)
    assert (batch.failed, before[1]["error"][:8]) == (1, "provider")
    batch, after = go("main")
    assert (batch.ok, batch.ran, column(after, "run")) == (True, 1, column(before, "run"))
    assert project.read("paid") == "ann\nbo\n"


def test_an_edit_redoes_a_row_with_side_effects_only_when_asked(go, project, serve):
    serve(["Old.", "New."])
    project.tools(PAY)
    project.flow(PAY_THEN_WRITE)
    go("main", table("ann"))
    project.flow(PAY_THEN_WRITE, write=" Be brief.")
    batch, [row] = go("main")
    assert (row["output"], "--edited redo" in batch.notes[0]) == ("Old.", True)
    batch, [row] = go("main", edited="redo")
    assert (row["output"], batch.notes, project.read("paid")) == ("New.", (), "ann\n")


def test_an_edit_redoes_only_the_visits_that_changed(go, project, serve):
    server = serve(lambda request: submit({"n": len(server.requests)}))
    nodes = "- { id: one, agent: a, output: { n: integer } }\n"
    nodes += "- { id: two, agent: a, output: { n: integer } }"
    project.flow(nodes)
    go("main", table("x"))
    project.flow(nodes, two=" Be brief.")
    assert column(go("main", edited="keep")[1], "output.n") == ["2"]
    assert column(go("main")[1], "output.n") == ["3"]
    assert column(go("main", model="openai-chat/other")[1], "output.n") == ["5"]


def test_a_failure_that_the_code_decided_is_tried_afresh_unless_it_had_effects(go, serve):
    serve(["no", "no", "yes", "yes"])
    agent, paid = Agent("judge"), []

    @workflow
    async def judged(text: str) -> str:
        if text == "pay":
            await step(paid.append, text)
        if (await agent.prompt(text)).output == "no":
            raise ValueError("It said no.")
        return text

    assert go(judged, table("free", "pay"))[0].failed == 2
    _, rows = go(judged)
    assert (column(rows, "status"), paid) == (["done", "failed"], ["pay"])
    assert "It said no." in rows[1]["error"]


def test_a_row_waits_for_a_person_while_the_others_go_on(go, serve):
    paid = []

    @tool(needs_approval=True)
    def pay() -> str:
        """Pay."""
        paid.append(1)
        return "paid"

    serve(lambda r: call("pay") if r["messages"][-1]["content"] == "pay" else "Done.")
    agent = Agent("clerk", tools=[pay])
    for _ in range(2):
        batch, rows = go(agent, table("pay", "hello", "pay"))
        assert (batch.waiting, column(rows, "status")) == (2, ["waiting", "done", "waiting"])
    assert rows[0]["error"] == "approval at clerk: pay {}"
    rabbet.answer_sync(rows[0]["run"], True)
    rabbet.stop_sync(rows[2]["run"])
    batch, rows = go(agent)
    assert (column(rows, "status"), paid) == (["done", "done", "stopped"], [1])


def test_a_call_in_doubt_is_made_again_only_when_asked(go):
    made = []

    def send(text: str) -> str:
        made.append(text)
        if len(made) == 1:
            raise OutcomeUnknown("The line went dead.")
        return "sent"

    @workflow
    async def sending(text: str) -> str:
        return await step(send, text)

    for _ in range(3):
        batch, [row] = go(sending, table("x"))
    assert (batch.waiting, row["error"][:5], made) == (1, "doubt", ["x"])
    assert column(go(sending, in_doubt="retry")[1], "output") == ["sent"]
