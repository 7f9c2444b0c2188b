"""The ways to run an agent, and the ways an untyped run ends."""

import asyncio
import subprocess
import sys

import pytest

from rabbet import Agent, AgentError, ScriptedModel, observers
from rabbet.models import ModelError, call
from tests.support import server as wire


def add(a: int, b: int) -> int:
    """Add."""
    return a + b


async def test_a_stream_gives_text_calls_results_and_last_the_result():
    model = ScriptedModel([["Adding. ", call("add", a=1, b=2)], "It is 3."])
    chunks = [chunk async for chunk in Agent("a", model=model, tools=[add]).stream("1 + 2")]
    kinds = ["text", "tool_call", "tool_result", "text", "text", "text", "result"]
    assert [chunk.kind for chunk in chunks] == kinds
    assert (chunks[1].args, chunks[2].result) == ({"a": 1, "b": 2}, 3)
    assert (chunks[-1].result.text, chunks[-1].result.finish_reason) == ("It is 3.", "stop")


def test_prompt_sync_again_and_again(serve):
    serve(lambda _: "Hello.")
    agent = Agent("a")
    assert [agent.prompt_sync("Hi").output for _ in range(2)] == ["Hello."] * 2


async def test_prompt_sync_inside_a_running_loop_as_in_a_notebook(serve):
    serve(["Hello.", wire.error(400, "No.")])
    assert Agent("a").prompt_sync("Hi").output == "Hello."
    with pytest.raises(AgentError, match="No"):
        Agent("a").prompt_sync("Hi")


async def test_an_untyped_run_returns_at_the_step_cap():
    model = ScriptedModel(lambda _: call("add", a=1, b=1))
    result = await Agent("a", model=model, tools=[add], max_steps=2).prompt("Go")
    assert (result.finish_reason, len(result.steps)) == ("max_steps", 2)


async def test_an_untyped_run_returns_at_the_output_limit(serve):
    serve([wire.text("Once upon a", finish="length")])
    result = await Agent("a").prompt("Go")
    assert (result.output, result.finish_reason) == ("Once upon a", "length")


async def test_a_missing_key_names_the_cure_and_ends_the_run():
    events = []
    with pytest.raises(AgentError, match="ANTHROPIC_API_KEY"):
        await Agent("a", model="anthropic/claude-sonnet-5").prompt("Hi", observer=events.append)
    assert [event.kind for event in events] == ["agent.started", "agent.failed"]


async def test_a_retry_of_the_turn_resets_the_stream(serve, monkeypatch):
    monkeypatch.setenv("RABBET_RETRIES", "0")
    serve([wire.dropped("Half"), "Whole."])
    kinds = [chunk.kind async for chunk in Agent("a", retry=1).stream("Go")]
    assert kinds == ["text", "reset", "text", "result"]


async def test_when_every_model_fails_each_was_given_up_on():
    first, last = (ScriptedModel([ModelError("down")]) for _ in range(2))
    events = []
    with pytest.raises(AgentError, match="provider"):
        await Agent("a", model=first, failover=[last]).prompt("Go", observer=events.append)
    assert events[-1].failover_attempts == 2


async def test_async_instructions_and_tools_from_a_generator():
    async def instructions(deps):
        return f"Serve {deps}."

    model = ScriptedModel(["Done."])
    await Agent("a", instructions, model=model, tools=iter([add])).prompt("Go", deps="tea")
    assert (model.requests[0].instructions, len(model.requests[0].tools)) == ("Serve tea.", 1)


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        (lambda: Agent("openai:gpt-5"), "model='openai/gpt-5'"),
        (lambda: Agent("a", model=["a/b", "c/d"]), "failover"),
        (lambda: Agent("a", settings={"temperature": 0}), "Settings"),
        (lambda: Agent("a", budget=1000), "Budget"),
        (lambda: Agent("a").stream("Go", media=["a.png"]), "Media"),
        (lambda: Agent("a").stream("Go", history=[{"role": "user"}]), "result.messages"),
        (lambda: Agent("a").stream("é" * 6_000_000), "10 MB"),
    ],
)
def test_an_argument_of_the_wrong_shape_names_the_right_one(mistake, cure):
    with pytest.raises((TypeError, ValueError), match=cure):
        mistake()


async def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="unknown option 'convo'"):
        await Agent("a").prompt("Hi", convo="c")


def test_a_program_that_abandons_a_stream_ends_quietly(serve):
    serve(lambda _: wire.silent("Once "))
    program = """
import asyncio, random, rabbet
class Shuffled(list):  # The loop closes its generators in the order of a set.
    add, discard = list.append, list.count
async def main(seed):
    global kept
    kept = rabbet.Agent("a").stream("Go", conversation="c")
    async for _ in kept:
        break
    async for _ in rabbet.Agent("b").stream("Go"):
        break
    loop = asyncio.get_running_loop()
    loop._asyncgens = Shuffled(sorted(loop._asyncgens, key=lambda each: each.__qualname__))
    random.Random(seed).shuffle(loop._asyncgens)
rabbet.observers.subscribe(lambda event: print(event.kind))
for seed in range(20):
    asyncio.run(main(seed))
"""
    ran = subprocess.run([sys.executable, "-Werror", "-c", program], capture_output=True, text=True)
    assert (ran.stdout.count("agent.failed"), ran.stderr) == (40, "")


async def test_a_cancelled_turn_leaves_a_conversation_that_can_go_on(serve):
    running = asyncio.Event()

    async def hang() -> None:
        """Never return."""
        running.set()
        await asyncio.Event().wait()

    server = serve([wire.call("hang"), "Back."])
    agent, events = Agent("a", tools=[hang]), []
    observers.subscribe(events.append)
    task = asyncio.create_task(agent.prompt("One", conversation="c"))
    await running.wait()
    task.cancel()
    await asyncio.wait([task])
    assert (events[-1].kind, events[-1].tokens.total) == ("agent.failed", 15)
    assert (await agent.prompt("Two", conversation="c")).output == "Back."
    assert "cut off" in server.requests[1]["messages"][2]["content"]
