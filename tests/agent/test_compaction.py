"""Compaction, against a server that refuses a request of over 8,000 tokens or an unpaired call."""

import json
import re

import pytest

from rabbet import Agent, AgentError, Budget, Compact, Refused, ScriptedModel, resume, tool
from rabbet.agent.facts import Compacted, Replied
from rabbet.models import Media, ModelError, ToolMessage, UserMessage, call
from tests.support import server
from tests.support.cuts import cuts_of

WORDS = "The hinge on the left door of the oak cabinet has come loose again. "


class SmallContext:
    """A script for `ModelServer`. It counts more tokens than Rabbet guesses, as some servers do."""

    def __init__(self, reply):
        self.reply = reply
        self.refused = self.summaries = self.tokens = 0

    def __call__(self, body):
        size = len(json.dumps([body["messages"], body.get("tools")])) // 3
        if size > 8000:
            self.refused += 1
            why = f"This model's maximum context length is 8000 tokens. You sent {size}."
            return server.error(400, why, code="context_length_exceeded")
        usage = {"prompt_tokens": size, "completion_tokens": 5, "total_tokens": size + 5}
        self.tokens += size + 5
        if "You write the summary" in body["messages"][0]["content"]:
            self.summaries += 1
            return server.text(f"Summary{self.summaries}.", usage=usage)
        made = self.reply(body)
        if isinstance(made, str):
            return server.text(made, usage=usage)
        return server.calls(*made, usage=usage)


@tool(idempotent=True)
async def page(number: int) -> str:
    """Read a page."""
    return f"Page {number}. {WORDS * 10}"


async def test_a_conversation_of_500_turns_goes_on(serve):
    script = SmallContext(lambda body: f"Heard:{body['messages'][-1]['content'].split()[0]}")
    served, clerk, tokens = serve(script), Agent("clerk", compact=Compact(above=6000)), 0
    for turn in range(500):
        result = await clerk.prompt(f"{turn} {WORDS * 2}", conversation="c")
        assert result.output == f"Heard:{turn}"
        tokens += result.tokens.total
    assert [each.text.split()[0] for each in result.history[::2]] == list(map(str, range(500)))
    assert tokens == script.tokens
    assert script.refused == 0 < script.summaries <= 35
    assert max(each.request_size.counted for each in result.history[1::2]) <= 6100
    assert f"Summary{script.summaries}." in served.requests[-1]["messages"][0]["content"]


@pytest.mark.parametrize("compact", [Compact(above=6000), Compact()], ids=["by size", "overflow"])
async def test_one_turn_of_300_calls_goes_on(serve, compact):
    def read_on(body):
        assert body["messages"][0]["content"].startswith("Read the book.")
        latest = body["messages"][-1]
        read = int(latest["content"].split(".")[0][5:]) if latest["role"] == "tool" else 0
        return "Read." if read == 300 else [("page", {"number": read + n}) for n in (1, 2)]

    serve(script := SmallContext(read_on))
    reader = Agent("reader", tools=[page], compact=compact, max_steps=200)
    run = await reader.run("Read the book.", conversation="c")
    assert (run.output, run.tokens.total) == ("Read.", script.tokens)
    assert script.refused <= (0 if compact.above == 6000 else 3)

    script.reply = lambda body: "Yes."
    assert (await reader.run("Was it good?", conversation="c")).output == "Yes."


async def test_old_results_are_cleared_before_anything_is_summarised():
    model = ScriptedModel([*(call("page", number=number) for number in range(8)), "Read."])
    result = await Agent("reader", tools=[page], model=model, compact=Compact(1200)).prompt("Go.")
    sent = [each.text for each in model.requests[-1].messages if isinstance(each, ToolMessage)]
    kept = [each.text for each in result.history if isinstance(each, ToolMessage)]
    assert len(sent) == 8 and "cleared" in sent[0] and sent[-1].startswith("Page 7.")
    assert all(text.endswith(WORDS) for text in kept)


async def test_a_result_too_large_by_itself_is_clipped_in_the_request_alone(serve):
    def dump() -> str:
        """Everything."""
        return f"FIRST {WORDS * 1000} LAST"

    served = serve(
        SmallContext(lambda body: [("dump", {})] if len(body["messages"]) == 1 else "Ok.")
    )
    result = await Agent("reader", tools=[dump], compact=Compact()).prompt("Go.")
    sent = served.requests[-1]["messages"][-1]["content"]
    assert sent.startswith("FIRST") and sent.endswith("LAST") and "left out" in sent
    assert result.messages[2].text == dump()


async def test_a_message_that_can_never_fit_fails_after_a_few_requests(serve):
    served = serve(SmallContext(lambda body: "Ok."))
    with pytest.raises(AgentError, match=r"provider: .*context"):
        await Agent("clerk", compact=Compact()).prompt(WORDS * 1000)
    assert len(served.requests) <= 3


def reads_eight_pages(request):
    if not request.tools:
        return "A summary."
    latest = request.messages[-1]
    read = int(latest.text.split(".")[0][5:]) if isinstance(latest, ToolMessage) else 0
    return "Read." if read == 8 else [WORDS * 3, call("page", number=read + 1)]


def summarised(model):
    """The pages in each request for a summary."""
    texts = (request.messages[0].text for request in model.requests if not request.tools)
    return [set(re.findall(r"Page \d+", text)) for text in texts]


async def test_a_resume_at_any_fact_neither_loses_a_summary_nor_pays_for_it_again():
    reader = Agent("reader", tools=[page], compact=Compact(above=800))
    whole = await reader.run("Go.", model=(first := ScriptedModel(reads_eight_pages)))
    paid = summarised(first)
    assert len(paid) > 1
    async for cut, rest in cuts_of(whole.id):
        model = ScriptedModel(reads_eight_pages)
        assert (await resume(cut, program=reader, model=model)).output == "Read."
        to_come = sum(isinstance(f, Compacted) and bool(f.compaction.summary) for f in rest)
        kept = set().union(*paid[: len(paid) - to_come])
        assert not any(pages & kept for pages in summarised(model))
        assert len(model.requests) - len(summarised(model)) == sum(
            isinstance(fact, Replied) for fact in rest
        )


async def test_the_summary_has_its_own_model_and_counts_towards_the_budget(serve):
    many = {"prompt_tokens": 5000, "completion_tokens": 1, "total_tokens": 5001}
    served = serve([server.text("A summary.", usage=many)])
    history = (await Agent("a", model=ScriptedModel([WORDS * 9])).prompt(WORDS * 9)).history * 2
    compact = Compact(above=500, model="openai-chat/cheap", instructions="Keep the wood.")
    with pytest.raises(AgentError, match="budget"):
        await Agent("a", compact=compact, budget=Budget(tokens=1000)).prompt("So?", history=history)
    assert served.requests[0]["model"] == "cheap"
    assert "Keep the wood." in served.requests[0]["messages"][0]["content"]


async def test_a_failed_summary_loses_nothing(serve):
    serve([WORDS * 20, server.error(400, "No."), "A summary.", "A summary.", "Still here."])
    clerk = Agent("clerk", compact=Compact(above=500))
    await clerk.prompt(WORDS * 9, conversation="c")
    with pytest.raises(AgentError, match="cannot be summarised"):
        await clerk.prompt("So?", conversation="c")
    result = await clerk.prompt("So?", conversation="c")
    assert result.history[1].text == WORDS * 20


async def test_what_a_server_adds_to_a_short_request_does_not_get_the_next_one_clipped(serve):
    def dump() -> str:
        """Everything."""
        return WORDS * 500

    usage = {"prompt_tokens": 2500, "completion_tokens": 1, "total_tokens": 2501}
    served = serve([server.calls(("dump", {}), usage=usage), "Ok."])
    await Agent("reader", tools=[dump], compact=Compact(above=30_000)).prompt("Go.")
    assert served.requests[-1]["messages"][-1]["content"] == dump()


@pytest.mark.parametrize("word", ["hinges ", "橱柜左门的铰链。"])
@pytest.mark.parametrize("above", [1400, 100_000])
async def test_an_agent_with_a_smaller_context_shortens_a_long_summary(word, above):
    def small(request):
        if sum(len(each.text.encode()) for each in request.messages) > 8000:
            return ModelError("Too long.", trouble="overflow")
        return word * 2000 if "You write the summary" in request.instructions else "Here."

    back = Agent("back", model=(model := ScriptedModel(small)), compact=Compact(above))
    writer = ScriptedModel(lambda request: f"Order 17. {word * 2000}")
    front = Agent(
        "front",
        model=ScriptedModel(["Hm.", call("transfer_to_back")]),
        handoffs=[back],
        compact=Compact(20_000, model=writer),
    )
    history = (await front.prompt("So?", history=[UserMessage(WORDS * 100)] * 13)).history
    result = await front.prompt("Pass me on.", history=history)
    assert result.output == "Here."
    assert any("Assistant: Order 17." in each.messages[0].text for each in model.requests)
    assert (await front.prompt("And?", history=result.history)).output == "Here."


async def test_a_result_with_too_many_images_keeps_the_first_of_them():
    shots = [Media("image/png", bytes([number])) for number in range(8)]
    model = ScriptedModel([call("shots"), "Seen."])
    tools = [tool(name="shots", description="Take them.")(lambda: shots)]
    result = await Agent("a", model=model, tools=tools, compact=Compact(6000)).prompt("Go.")
    sent = model.requests[-1].messages[-1]
    assert list(sent.media) == shots[:2] and "last 6 of its files" in sent.text
    assert list(result.messages[2].media) == shots


async def test_a_summary_model_that_cannot_be_used_fails_like_the_agents_own():
    agent = Agent("a", model=ScriptedModel([]), compact=Compact(model="nowhere/model"))
    with pytest.raises(AgentError, match=r"provider: .*nowhere"):
        await agent.prompt("Hi.")
    with pytest.raises(Refused, match="nowhere"):
        await agent.run("Hi.")


def test_wrong_settings_are_refused():
    with pytest.raises(ValueError, match="number of tokens"):
        Compact(above=0.8)
    with pytest.raises((TypeError, ValueError), match="trim"):
        Agent("a", compact=Compact(), trim=lambda messages, overflowed: messages)
