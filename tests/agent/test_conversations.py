import asyncio
import copy

import pytest

from rabbet import Agent, AgentError, ScriptedModel
from rabbet.agent import MemoryConversations
from rabbet.models import AssistantMessage, Call, ModelError, ToolMessage, UserMessage, call
from tests.support import server as wire


def texts(request):
    return [message.text for message in request.messages]


async def test_each_conversation_has_its_own_history():
    model = ScriptedModel(lambda request: f"re {request.messages[-1].text}")
    agent = Agent("a", model=model)
    for text, conversation in (("1", "x"), ("2", "y"), ("3", None), ("4", "x")):
        await agent.prompt(text, conversation=conversation)
    assert [texts(request) for request in model.requests] == [
        ["1"],
        ["2"],
        ["3"],
        ["1", "re 1", "4"],
    ]


async def test_turns_of_one_conversation_queue():
    async def slowly(request):
        await asyncio.sleep(0)
        return f"re {request.messages[-1].text}"

    model = ScriptedModel(slowly)
    agent = Agent("a", model=model)
    tasks = [asyncio.create_task(agent.prompt(text, conversation="c")) for text in "123"]
    await asyncio.sleep(0)
    tasks[1].cancel()
    await asyncio.wait(tasks)
    assert texts(model.requests[-1]) == ["1", "re 1", "3"]


async def test_neither_an_unread_stream_nor_a_tool_hangs_a_conversation():
    async def again() -> str:
        """Ask the same conversation."""
        return (await agent.prompt("Inner", conversation="c")).text

    model = ScriptedModel(["Unread words.", call("again"), "Inside.", "Done."])
    agent = Agent("a", model=model, tools=[again])
    unread = agent.stream("One", conversation="c")
    await anext(unread)
    assert (await agent.prompt("Two", conversation="c")).output == "Done."
    await unread.aclose()


async def test_agents_can_share_a_keeper():
    keeper, model = MemoryConversations(), ScriptedModel(["A.", "B."])
    for name in "ab":
        await Agent(name, model=model, conversations=keeper).prompt(name, conversation="c")
    assert [message.text for message in await keeper.load("c")] == ["a", "A.", "b", "B."]


async def test_a_turn_that_nobody_answered_leaves_no_trace():
    model = ScriptedModel([ModelError("down"), "Up."])
    agent = Agent("a", model=model)
    with pytest.raises(AgentError):
        await agent.prompt("Hi", conversation="c")
    await agent.prompt("Hi", conversation="c")
    assert texts(model.requests[1]) == ["Hi"]


async def test_a_caller_can_keep_the_history_itself():
    model = ScriptedModel(["One.", "Two."])
    agent = Agent("a", model=model)
    await agent.prompt("2", history=(await agent.prompt("1")).messages)
    assert texts(model.requests[1]) == ["1", "One.", "2"]


def overflow():
    return wire.error(400, "Too long.", code="context_length_exceeded")


async def test_an_overflow_is_trimmed_and_tried_again(serve):
    server = serve(["One.", overflow(), "Two."])
    agent = Agent("a", trim=lambda messages, overflowed: messages[-1:] if overflowed else messages)
    await agent.prompt("1", conversation="c")
    assert (await agent.prompt("2", conversation="c")).output == "Two."
    assert [len(request["messages"]) for request in server.requests] == [1, 3, 1]


@pytest.mark.parametrize("trim", [None, lambda messages, _: messages])
async def test_an_overflow_that_is_not_trimmed_fails_at_once(serve, trim):
    server = serve(lambda _: overflow())
    with pytest.raises(AgentError, match="context"):
        await Agent("a", trim=trim).prompt("Go")
    assert len(server.requests) == 1


@pytest.mark.parametrize("keep", [slice(-1, None), slice(-2, None), slice(0, 2), slice(0, 0)])
async def test_whatever_is_trimmed_a_strict_server_takes_the_rest(serve, keep):
    def look() -> str:
        """Look."""
        return "seen"

    server = serve([wire.calls(("look", {}), ("look", {})), "Done."])
    agent = Agent("a", tools=[look], trim=lambda messages, _: messages[keep])
    assert (await agent.prompt("Go")).output == "Done."
    assert [m["role"] for m in server.requests[1]["messages"]] == [
        "user",
        "assistant",
        "tool",
        "tool",
    ]


async def test_trimming_loses_nothing_of_the_kept_conversation():
    model = ScriptedModel([call("none"), "Done."])
    agent = Agent("a", model=model, trim=lambda messages, _: messages[:1])
    await agent.prompt("Go", conversation="c")
    assert len(await agent.conversations.load("c")) == 4


async def test_a_trim_that_copies_keeps_an_earlier_turn_with_the_same_prompt():
    earlier = [message for n in "12" for message in (UserMessage("Yes"), AssistantMessage(n))]
    model = ScriptedModel(["3"])
    agent = Agent("a", model=model, trim=lambda messages, _: copy.deepcopy(messages[-3:]))
    await agent.prompt("Yes", history=earlier)
    assert [each.text for each in model.requests[0].messages] == ["Yes", "2", "Yes"]


@pytest.mark.parametrize("returned", [None, UserMessage("Hi"), "Hi", [{"role": "user"}]])
async def test_a_trim_that_gives_no_messages_is_told_the_cure(returned):
    with pytest.raises(TypeError, match="return a list of the messages"):
        await Agent("a", model=ScriptedModel([]), trim=lambda *_: returned).prompt("Go")


TRIMS = [
    lambda messages: messages[:1] + messages[1:][-10:],
    lambda messages: messages[-3:],
    lambda messages: copy.deepcopy(messages[-12:]),
    lambda messages: copy.deepcopy(messages),
    lambda messages: [UserMessage("A summary."), *messages[-1:]],
    lambda messages: [],
]


@pytest.mark.parametrize("trim", TRIMS)
async def test_the_turn_in_hand_is_sent_whole_and_the_hook_gets_the_whole_conversation(trim):
    def mail(to: int):
        return f"sent {to}"

    def hook(messages, overflowed):
        given.append(list(messages))
        return trim(messages)

    given, earlier = [], [UserMessage("Hello"), AssistantMessage("Hi")]
    model = ScriptedModel([[call("mail", to=n) for n in range(10)], call("mail", to=10), "Done."])
    result = await Agent("a", model=model, tools=[mail], trim=hook).prompt("Go", history=earlier)
    for length, seen, request in zip([1, 12, 14], given, model.requests, strict=True):
        own = list(result.messages[:length])
        assert seen == earlier + own
        assert request.messages[-length:] == own
        assert request.messages.count(own[0]) == 1


async def test_a_call_with_no_result_in_a_history_is_an_error():
    calls = (Call("1", "pay", "{}"), Call("2", "pay", "{}"))
    history = [UserMessage("Pay"), AssistantMessage("", calls), ToolMessage("1", "pay", "paid")]
    model = ScriptedModel(["Done."])
    await Agent("a", model=model).prompt("And?", history=history)
    paid, unknown = model.requests[0].messages[2:4]
    assert (paid.is_error, unknown.is_error) == (False, True)
    assert "may or may not" in unknown.text
