"""The official Vercel and AG-UI clients, each through all that a chat can do."""

import asyncio
import base64
import json
from dataclasses import replace
from typing import Literal

import pytest
from pydantic import BaseModel

from rabbet import Agent, Blocked, Middleware, ask, client_tool, step, workflow
from rabbet.blocking import block_on
from rabbet.models import endpoint_model
from rabbet.store import open_store
from tests.support import server
from tests.support.project import wait_until
from tests.support.server import call, calls, chunk, dropped, error, events, paused
from tests.support.serving import CLIENTS, Page


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def chat(browser, app, client):
    def open(program, tools=(), **options):
        http = app(program, ai_sdk=7 if client == "ai7" else 6, **options)
        page = Page(browser, client, http.origin, program.name, tools=tools)
        page.http = http
        page.another_tab = lambda: Page(browser, client, http.origin, program.name)
        return page

    return open


def stock(item: str) -> str:
    """Look in the warehouse."""
    return f"3 of {item}"


def thinking(words, reply):
    thought = events(chunk({"reasoning_content": words}))
    return replace(reply, pieces=[*thought.pieces, *reply.pieces])


def said(body):
    return [each.get("content") for each in body["messages"]]


def test_a_chat_with_reasoning_a_tool_and_a_second_turn(serve, chat):
    thinks = events(
        chunk({"reasoning_content": "Hm."}), chunk({"content": "Yes."}, "stop"), "[DONE]"
    )
    served = serve([calls(("stock", {"item": "oak"}), text="I will look."), thinks, "Bye."])
    page = chat(Agent("clerk", tools=[stock]))
    first = page.send("Any oak?")
    assert (first.texts, first.reasoning, first.error) == (["I will look.", "Yes."], ["Hm."], None)
    assert first.calls == [["stock", {"item": "oak"}, "3 of oak"]]
    second = page.send("Thanks.")
    assert said(served.requests[-1]) == ["Any oak?", "I will look.", "3 of oak", "Yes.", "Thanks."]
    for again in (page.reconnect(), page.reload(), page.reconnect()):
        assert (again.texts, again.calls, again.error) == (second.texts, second.calls, None)
    assert len(served.requests) == 3


def test_approvals_come_one_at_a_time_beside_other_calls(serve, chat, refund, paid):
    made = ("stock", {"item": "oak"}), ("refund", {"cents": 5}), ("refund", {"cents": 7})
    served = serve([calls(*made, text="Let me see."), "One refund."])
    page = chat(Agent("clerk", tools=[stock, refund]))
    assert (page.send("Refund me.").calls, paid) == ([["refund", {"cents": 5}, None]], [])
    page.approve(True)
    assert page.reload().calls[-1] == ["refund", {"cents": 7}, None]
    last = page.approve(False, "Too much.")
    assert (last.texts, last.error, paid) == (["Let me see.", "One refund."], None, [5])
    assert sorted(str(each[2]) for each in last.calls) == ["3 of oak", "denied", "paid 5"]
    assert "Too much." in said(served.requests[1])[-1]
    assert page.reload().texts == last.texts


def test_a_delegates_approval_reaches_the_page_and_its_text_does_not(serve, chat, refund, paid):
    serve([call("billing", task="Refund."), call("refund", cents=5), "Private.", "Done."])
    page = chat(Agent("clerk", tools=[Agent("billing", tools=[refund])]))
    page.send("Refund me.")
    last = page.approve(True)
    assert (last.texts, paid) == (["Done."], [5])
    assert [each[2] for each in last.calls] == ["Private.", "paid 5"]


def test_a_new_message_denies_the_approval_that_waits(serve, chat, refund, paid):
    served = serve([call("refund", cents=5), "Very well."])
    page = chat(Agent("clerk", tools=[refund]))
    page.send("Refund me.")
    assert (page.send("Never mind.").texts, paid) == (["Very well."], [])
    assert "new message instead" in said(served.requests[1])[-2]


@pytest.mark.parametrize("declared_by", ["server", "page"])
def test_a_tool_that_runs_in_the_browser(serve, chat, declared_by):
    @client_tool
    def locate(precise: bool) -> str:
        """Where the user is."""
        raise AssertionError

    served = serve([calls(*[("locate", {"precise": True})] * 2), "In Oslo."])
    spec = {"name": "locate", "description": "Where the user is.", "parameters": {"type": "object"}}
    on_server = declared_by == "server"
    page = chat(Agent("guide", tools=[locate] * on_server), tools=[spec] * (not on_server))
    assert page.send("Where am I?").calls == [["locate", {"precise": True}, None]]
    page.give("Norway")
    last = page.give("Oslo")
    assert (last.texts, [each[2] for each in last.calls]) == (["In Oslo."], ["Norway", "Oslo"])
    assert said(served.requests[1])[-2:] == ["Norway", "Oslo"]
    assert served.requests[0]["tools"][0]["function"]["description"] == "Where the user is."


def test_a_workflows_question_and_its_steps_approval(serve, chat, refund, paid):
    @workflow
    async def claim(text: str) -> str:
        await Agent("reader").prompt(text)
        size = await ask("How much?", Literal["all", "half"])
        await step(refund, 10 if size == "all" else 5)
        return f"Refunded {size}."

    serve(["A broken lamp."])
    page = chat(claim)
    assert page.send("It broke.").question == "How much?"
    assert page.answer("half").calls == [["refund", {"cents": 5}, None]]
    last = page.approve(True)
    assert (last.texts, last.error, paid) == (["A broken lamp.", "Refunded half."], None, [5])
    assert page.reload().texts == last.texts


def test_a_typed_answer_grows(serve, chat, gate):
    class Plan(BaseModel):
        steps: list[str]

    def piece(text, **named):
        return chunk({"tool_calls": [{"index": 0, "function": {"arguments": text, **named}}]})

    start = events(piece('{"steps": ["saw", ', name="submit")).pieces
    rest = events(piece('"plane"]}'), chunk(finish="tool_calls"), "[DONE]").pieces
    serve([server.Response([*start, gate, *rest])])
    page = chat(Agent("planner", output=Plan))
    page.begin("send", "Plan.")
    wait_until(lambda: page.state().outputs == [{"steps": ["saw"]}], 30)
    gate.set()
    last = page.end()
    assert (last.outputs[-1], last.calls, last.error) == ({"steps": ["saw", "plane"]}, [], None)


def test_attachments_reach_the_model(serve, chat):
    served, png = serve(["A lamp."]), base64.b64encode(b"\x89PNG\r\n\x1a\nlamp").decode()
    page = chat(Agent("clerk"))
    files = [["image/png", png], ["text/csv", base64.b64encode("\ufeffa,é".encode()).decode()]]
    assert page.send("What is it?", files).texts == ["A lamp."]
    sent = json.dumps(served.requests[0]["messages"][0], ensure_ascii=False)
    assert f"data:image/png;base64,{png}" in sent and "\\na,é\\n" in sent
    assert png in str(page.reload().messages[0])


def test_an_error_shows_and_a_retry_repeats_no_tool(serve, chat, refund, paid):
    serve([call("refund", cents=5), error(400, f"Bad key {server.KEY}."), "Refunded."])
    page = chat(Agent("clerk", tools=[refund]))
    page.send("Refund me.")
    failed = page.approve(True)
    assert failed.error.startswith("provider: ") and server.KEY not in failed.error
    last = page.retry()
    assert (last.texts, last.error, paid, len(last.calls)) == (["Refunded."], None, [5], 1)


def test_a_failover_leaves_no_doubled_text_or_reasoning(serve, chat):
    cut = thinking("One idea.", dropped("The first mo"))
    whole = thinking("A better idea.", server.text("Another answer."))
    serve(lambda body: cut if body["model"] == "test" else whole)
    first = endpoint_model("openai-chat/test", retries=0)
    page = chat(Agent("clerk", failover=["openai-chat/other"], model=first))
    last = page.send("Hello.")
    assert (last.texts, last.error) == (["Another answer."], None)
    assert last.reasoning == ["A better idea."]


@pytest.mark.parametrize("second", ["It is oak.", "Made of oak."])
def test_a_retried_reply_is_never_shown_twice(serve, chat, client, second):
    serve([dropped("It is"), second])
    page = chat(Agent("clerk"))
    last = page.send("What is it?")
    if client == "ai6" and second == "Made of oak.":
        assert last.texts == ["It is"] and "reconnect" in last.error
        last = page.reconnect()
    assert ("".join(last.texts), last.error) == (second, None)


def test_a_checked_reply_shows_only_as_it_was_passed(serve, chat):
    class Polite(Middleware):
        def check_output(self, output, context):
            return output.replace("No", "Sorry")

    serve(["No."])
    assert chat(Agent("clerk", middleware=[Polite()])).send("May I?").texts == ["Sorry."]


@pytest.mark.parametrize("way", ["reconnect", "reload", "resubmit", "retry"])
@pytest.mark.parametrize("has_ended", [False, True])
def test_a_page_that_left_gets_the_whole_answer_once(serve, chat, gate, way, has_ended):
    first = thinking("Hm.", calls(("stock", {"item": "oak"}), text="Wait."))
    served = serve([first, paused("We ha", gate, "ve 3.")])
    page = chat(Agent("clerk", tools=[stock]))
    page.begin("send", "Any oak?")
    page.until_shown("We ha")
    page.leave()
    if has_ended:
        page.http.get("/healthz")  # By now the server has seen the page leave.
        gate.set()
        wait_until(lambda: block_on(open_store().runs(status="done")))
    page.begin(way)
    gate.set()
    last = page.end()
    assert ("".join(last.texts), len(last.calls), last.error) == ("Wait.We have 3.", 1, None)
    assert (last.reasoning, len(served.requests)) == (["Hm."], 2)


def test_stop_ends_the_turn_and_the_chat_goes_on(serve, chat, gate):
    serve([paused("Once upon", gate, " a time."), "Yes?"])
    page = chat(Agent("clerk"))
    page.begin("send", "A story.")
    page.until_shown("Once upon")
    assert page.http.post(f"{page.path}/c/stop").status_code == 204
    assert page.end().error is None
    assert page.send("Hello?").texts[-1] == "Yes?"


@pytest.mark.parametrize("waits_for", ["approval", "question"])
def test_answering_a_turn_that_was_stopped_ends_quietly(serve, chat, refund, paid, waits_for):
    @workflow
    async def claim(text: str) -> str:
        return await (step(refund, 5) if waits_for == "approval" else ask("Why?", str))

    page = chat(claim)
    page.send("Refund me.")
    page.http.post(f"{page.path}/c/stop")
    last = page.approve(True) if waits_for == "approval" else page.answer("It broke.")
    assert (last.error, last.question, paid) == (None, None, [])
    assert ["stopped" in each[2] for each in last.calls] == [True] * (waits_for == "approval")


def test_each_tab_answers_the_questions_of_its_own_turn(chat):
    @workflow
    async def pair(text: str) -> str:
        return " ".join([text, *await asyncio.gather(ask("Who?", str), ask("What?", str))])

    page = chat(pair)
    other = page.another_tab()
    page.send("1")
    other.send("2")
    assert page.answerAll(["a", "b"]).texts == ["1 a b"]
    assert other.answerAll(["c", "d"]).texts == ["2 c d"]


def test_a_tab_that_another_has_overtaken_gets_its_own_turn(serve, chat, gate, refund, paid):
    serve([paused("Fir", gate, "st."), call("refund", cents=5), "Third."])
    first = chat(Agent("clerk", tools=[refund]))
    second, third = first.another_tab(), first.another_tab()
    first.begin("send", "One.")
    first.until_shown("Fir")
    first.leave()
    gate.set()
    second.send("Two.")
    third.send("Three.")
    assert "".join(first.resubmit().texts) == "First."
    late = second.approve(True)
    assert (late.calls, late.error, paid) == ([["refund", {"cents": 5}, "denied"]], None, [])


@pytest.mark.parametrize("client", ["ai6", "ai7"])
def test_an_edit_back_to_earlier_words_is_a_new_turn(serve, chat):
    serve(["First.", "Second.", "Third."])
    page = chat(Agent("clerk"))
    page.send("Oak.")
    assert [page.edit(text).texts for text in ("Elm.", "Oak.")] == [["Second."], ["Third."]]


def test_a_streamed_reply_that_is_then_blocked_is_taken_back(serve, chat, client):
    class Discreet(Middleware):
        hold_stream = False

        def check_output(self, output, context):
            raise Blocked("it tells a secret")

    serve(["The code is 17."])
    page = chat(Agent("clerk", middleware=[Discreet()]))
    last = page.send("What is the code?")
    assert last.error == "blocked: it tells a secret"
    assert last.texts == ["The code is 17."] * (client == "ai6")
    assert page.reload().texts == []


def test_a_page_gets_what_another_branch_did_while_it_waited(serve, chat, refund, paid):
    async def pay():
        await ask("Pay?", str)
        return (await Agent("payer", tools=[refund]).prompt("Pay.")).output

    @workflow
    async def claim(text: str) -> str:
        return " ".join(await asyncio.gather(pay(), ask("Why?", str)))

    serve([calls(("refund", {"cents": 5}), text="I will."), "Paid."])
    page = chat(claim)
    page.send("Refund me.")
    [run] = block_on(open_store().runs())
    waits = page.http.get(f"/runs/{run.run}").json()["waiting"]
    [visit] = [each["visit"] for each in waits if "Pay?" in str(each)]
    page.http.post(f"/runs/{run.run}/answer?wait=true", json={"value": "Yes.", "visit": visit})
    assert page.answerAll(["Broken.", "Broken."]).error is None
    assert (page.approve(True).texts, paid) == (["I will.", "Paid.", "Paid. Broken."], [5])
