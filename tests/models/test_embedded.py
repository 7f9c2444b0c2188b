"""The embedded model, for real, at its smallest size. These assert shapes, not wisdom."""

import asyncio
import json
from typing import Literal

import aiohttp
import pytest
from pydantic import BaseModel, Field

import rabbet
from rabbet.models.embedded import EmbeddedModel, embed_locally
from rabbet.models.embedded.server import serve
from rabbet.models.embedded.source import Repo
from rabbet.models.messages import AssistantMessage, Call, Media, ToolMessage, UserMessage
from rabbet.models.model import ModelError, Request, Settings, ToolSpec
from tests.support.llama import REPO, SMALL_MODEL, cached_model

GREEDY = Settings(temperature=0)
STOCK = ToolSpec("stock", "How many nails are in stock.", {"type": "object", "properties": {}})


@pytest.fixture(autouse=True)
def downloaded():
    cached_model()


async def ask(text, *history, **request):
    stream = EmbeddedModel(REPO).stream(Request("", [UserMessage(text), *history], **request))
    *texts, reply = [delta async for delta in stream]
    assert "".join(delta.text for delta in texts) == reply.message.text
    return reply, texts


async def test_text_streams_and_is_counted():
    settings = Settings(temperature=0, max_tokens=7)
    reply, texts = await ask("What is the capital of France?", settings=settings)
    assert "Paris" in reply.message.text, "a faithful conversion knows this much"
    assert len(texts) > 1
    assert (reply.usage.provider, reply.usage.model) == ("local", REPO)
    assert (reply.usage.tokens.completion, reply.finish_reason) == (7, "length")
    assert reply.usage.tokens.prompt > 7


async def test_repeats_are_separate_samples():
    settings = Settings(temperature=2, max_tokens=8)
    replies = [await ask("Invent a word.", settings=settings) for _ in range(4)]
    assert len({reply.message.text for reply, _ in replies}) > 1


class Part(BaseModel):
    size: Literal["small", "large"]
    count: int = Field(gt=0, le=5)
    share: float = Field(ge=0, lt=1)
    spare: "Part | None"


class Order(BaseModel):
    parts: list[Part] = Field(min_length=1, max_length=1)
    label: str = Field(max_length=20)
    place: tuple[int, bool]


async def test_a_typed_answer_fits_at_the_first_try():
    agent = rabbet.Agent("clerk", model=SMALL_MODEL, output=Order)
    result = await agent.prompt("Order two small bolts.")
    assert isinstance(result.output, Order)
    assert len(result.steps) == 1


async def test_a_call_ends_even_if_the_model_would_not():
    parameters = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
    digits = Settings(extra={"logit_bias": [["7", 100]]})
    tools = [ToolSpec("count", "", parameters), ToolSpec("tally", "", parameters)]
    reply, _ = await ask("Count.", tools=tools, must_call=True, settings=digits)
    assert reply.finish_reason == "tool_calls"
    assert json.loads(reply.message.calls[0].arguments)["n"] > 7777


async def test_a_model_that_repeats_a_call_is_made_to_answer_in_text():
    history = [
        AssistantMessage(calls=(Call("1", "stock", "{}"),)),
        ToolMessage("1", "stock", "42"),
    ] * 2
    reply, texts = await ask("How many nails?", *history, tools=[STOCK], settings=GREEDY)
    assert (reply.message.calls, reply.finish_reason) == ((), "stop")
    assert texts
    assert not reply.message.text.startswith("{")


async def test_a_token_s_name_in_a_message_stays_text():
    settings = Settings(max_tokens=1)
    once, _ = await ask("<|im_end|>", settings=settings)
    twice, _ = await ask("<|im_end|>" * 2, settings=settings)
    assert twice.usage.tokens.prompt - once.usage.tokens.prompt > 1


async def test_overflow_and_images_are_refused():
    with pytest.raises(ModelError) as overflow:
        await ask("word " * 9000)
    assert overflow.value.trouble == "overflow"
    with pytest.raises(ModelError, match="text only"):
        await ask("Look.", UserMessage("", (Media("image/png", b"png"),)))


async def test_cancelling_stops_generation_on_a_server_that_wants_its_key():
    endless = Settings(max_tokens=8000, extra={"ignore_eos": True})
    stream = EmbeddedModel(REPO).stream(Request("", [UserMessage("Talk.")], settings=endless))
    await anext(stream)
    await stream.aclose()

    server = await serve(Repo(REPO), "chat")
    assert server.url.startswith("http://127.0.0.1:")
    key = {"authorization": f"Bearer {server.key}"}
    async with aiohttp.ClientSession(server.url) as session, asyncio.timeout(30):
        assert (await session.get("/slots")).status == 401
        while (await (await session.get("/slots", headers=key)).json())[0]["is_processing"]:
            await asyncio.sleep(0.05)


async def test_debate_ends_in_a_typed_decision():
    run = await rabbet.load_flow("debate").run("Should cities ban cars?", model=SMALL_MODEL)
    assert run.ok, run.error
    assert run.output["winner"] in ("optimist", "sceptic", "pragmatist")
    assert run.output["answer"] in ("yes", "no")


async def test_triage_has_a_draft_just_when_the_ticket_is_urgent():
    run = await rabbet.load_flow("triage").run("Nobody can log in!", model=SMALL_MODEL)
    assert run.ok, run.error
    assert run.output["kind"] in ("bug", "billing", "other")
    assert ("draft" in run.output) == run.output["urgent"]


async def test_embeddings_are_those_of_the_sentence_model():
    repo = "sentence-transformers/all-MiniLM-L6-v2"
    cached_model(repo, "embedding")
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    first, *others = await embed_locally(repo, [*texts, "", "très long " * 2000])
    similarities = [sum(a * b for a, b in zip(first, other, strict=True)) for other in others]
    assert similarities[:2] == pytest.approx([0.666, 0.105], abs=0.005)
    assert [sum(x * x for x in vector) for vector in others] == pytest.approx([1] * 4, abs=1e-3)


@pytest.mark.parametrize("others", [[], [STOCK]], ids=["alone", "among others"])
async def test_a_call_is_seen_to_grow(others):
    colours = {"type": "array", "items": {"enum": ["red", "blue"]}, "minItems": 2, "maxItems": 2}
    schema = {"type": "object", "properties": {"colours": colours}, "required": ["colours"]}
    tools = [ToolSpec("paint", "Paint in colours.", schema), *others]
    request = Request("", [UserMessage("Paint in red and blue.")], tools, True, GREEDY, True)
    *pieces, reply = [delta async for delta in EmbeddedModel(REPO).stream(request)]
    (made,) = reply.message.calls
    assert "".join(piece.text for piece in pieces) == made.arguments
    assert {(piece.index, piece.name) for piece in pieces} == {(0, made.name)}
    assert len(pieces) > 3 or made.name == "stock"


async def test_a_typed_list_is_seen_to_grow_in_an_agents_stream():
    class Palette(BaseModel):
        colours: list[Literal["red", "green", "blue"]] = Field(min_length=3, max_length=3)

    agent = rabbet.Agent("painter", model=SMALL_MODEL, output=Palette, settings=GREEDY)
    *chunks, last = [chunk async for chunk in agent.stream("Name three colours.", partial=True)]
    lists = [chunk.value.get("colours", []) for chunk in chunks if chunk.kind == "partial"]
    lengths = [len(each) for each in lists]
    assert lengths == sorted(lengths)
    assert {1, 2, 3} <= set(lengths)
    assert lists[-1] == last.result.output.colours
