"""What a stream shows only when asked: typed answers as they grow, progress and delegates."""

import asyncio
import json

from pydantic import BaseModel

from rabbet import Agent, Context, Middleware, Runtime, ScriptedModel
from rabbet.models import call
from tests.support import server


class Plan(BaseModel):
    steps: list[str]


def in_pieces(value, size=4):
    text = json.dumps(value)
    first = {"index": 0, "id": "c1", "function": {"name": "submit", "arguments": ""}}
    rest = [
        {"index": 0, "function": {"arguments": text[i : i + size]}}
        for i in range(0, len(text), size)
    ]
    chunks = (server.chunk({"tool_calls": [each]}) for each in [first, *rest])
    return server.events(
        server.chunk({"reasoning_content": "Hm."}),
        *chunks,
        server.chunk(finish="tool_calls"),
        "[DONE]",
    )


async def test_a_typed_answer_grows_only_in_a_partial_stream(serve):
    serve([in_pieces({"steps": ["saw", "plane"]})] * 2)
    planner = Agent("planner", output=Plan)
    chunks = [chunk async for chunk in planner.stream("Plan.", partial=True)]
    lengths = [len(each.value.get("steps", ())) for each in chunks if each.kind == "partial"]
    assert lengths == sorted(lengths) and {1, 2} <= set(lengths)
    assert (chunks[0].kind, chunks[0].text) == ("reasoning", "Hm.")
    assert chunks[-1].result.output == Plan(steps=["saw", "plane"])
    kinds = [chunk.kind async for chunk in planner.stream("Plan.")]
    assert kinds == ["tool_call", "tool_result", "result"]


async def test_an_answer_that_awaits_a_check_is_not_shown(serve):
    class Shorten(Middleware):
        def check_output(self, output, context):
            return Plan(steps=output.steps[:1])

    serve([in_pieces({"steps": ["saw", "secret"]})])
    planner = Agent("planner", output=Plan, middleware=[Shorten()])
    chunks = [chunk async for chunk in planner.stream("Plan.", partial=True)]
    assert [each.kind for each in chunks] == ["result"]
    assert chunks[0].result.output.steps == ["saw"]


async def test_a_tools_progress_comes_while_it_runs():
    seen = asyncio.Event()

    async def sand(context: Context) -> str:
        """Sand the board."""
        context.progress("halfway")
        await seen.wait()
        return "smooth"

    async def progress_in(chunks):
        seen.clear()
        found = []
        async for chunk in chunks:
            if chunk.kind == "progress":
                found.append((chunk.name, chunk.message))
                seen.set()
        return found

    joiner = Agent("joiner", tools=[sand], model=ScriptedModel([call("sand"), "Done."] * 3))
    assert await progress_in(joiner.stream("Go.", partial=True)) == [("sand", "halfway")]
    async with Runtime([joiner]) as runtime:
        handle = await runtime.start(joiner, "Go.")
        assert await progress_in(handle.stream(partial=True)) == [("sand", "halfway")]
    assert (await joiner.prompt("Go.")).output == "Done."


async def test_a_delegates_text_is_streamed_if_asked_for():
    helper = Agent("helper", model=ScriptedModel(["Oak."] * 2))
    lead = Agent("lead", tools=[helper], model=ScriptedModel([call("helper", task="?"), "Ok."] * 2))
    chunks = [chunk async for chunk in lead.stream("Go.", delegates=True)]
    assert [(c.agent, c.chunk.text) for c in chunks if c.kind == "delegate"] == [("helper", "Oak.")]
    assert "delegate" not in [chunk.kind async for chunk in lead.stream("Go.")]
