"""Images and PDFs that tools return: on each wire, in the store, and in what people are shown."""

import base64
import json
from collections import namedtuple
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import pandas as pd
import pytest
from pydantic import BaseModel, ConfigDict, Field, computed_field

import rabbet
from rabbet import Agent, Approve, Media, tool
from rabbet.models import Request, ToolMessage, call
from rabbet.models.embedded.prompting import as_plain_chat
from rabbet.store import open_store
from tests.models.test_requests import is_valid
from tests.support.scripts import calling
from tests.support.server import ModelServer, error
from tests.support.wires import PROVIDERS, model_at, reply

PNG = Media("image/png", b"\x89PNG the chart's pixels", "chart.png")
PDF = Media("application/pdf", b"%PDF-1.7 the report")
PNG_NOTE = "[attachment 1: chart.png, image/png, 23 bytes]"
PDF_NOTE = "[attachment 2: application/pdf, 19 bytes]"
PNG_64, PDF_64 = (base64.b64encode(each.data).decode() for each in (PNG, PDF))
PNG_URL, PDF_URL = f"data:image/png;base64,{PNG_64}", f"data:application/pdf;base64,{PDF_64}"
PARTS = {
    "openai-chat": [
        {"type": "image_url", "image_url": {"url": PNG_URL}},
        {"type": "file", "file": {"filename": "document.pdf", "file_data": PDF_URL}},
    ],
    "openai": [
        {"type": "input_image", "image_url": PNG_URL, "detail": "auto"},
        {"type": "input_file", "filename": "document.pdf", "file_data": PDF_URL},
    ],
    "anthropic": [
        {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}
        for kind, media_type, data in [
            ("image", "image/png", PNG_64),
            ("document", "application/pdf", PDF_64),
        ]
    ],
    "google": [
        {"inlineData": {"mimeType": "image/png", "data": PNG_64}},
        {"inlineData": {"mimeType": "application/pdf", "data": PDF_64}},
    ],
}
CALLS = [("call_a", "report", {}), ("call_b", "now", {})]


def report() -> dict:
    return {"total": 612, "files": [PNG, PDF]}


def now() -> str:
    return "noon"


def has_parts(provider, body):
    sent = json.dumps(body)
    is_once = sent.count(PNG_64) == sent.count(PDF_64) == 1
    return is_once and json.dumps(PARTS[provider])[1:-1] in sent and is_valid(provider, body)


async def result_of(value):
    agent = Agent("a", model=calling(call("give")), tools=[tool(lambda: value, name="give")])
    return (await agent.prompt("Go.")).messages[2]


@dataclass(frozen=True, slots=True)
class Page:
    scan: Media


class Sheet(msgspec.Struct, frozen=True, rename="upper"):
    scan: Media


class Plotted(BaseModel, extra="allow"):
    @computed_field
    def plot(self) -> object:
        return PNG


class Album(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, frozen=True)
    scans: list[Media] = Field(serialization_alias="pages")


@pytest.mark.parametrize(
    ("value", "read"),
    [
        (PNG, PNG_NOTE),
        (['Say "hi".', PNG], f'Say "hi".\n{PNG_NOTE}'),
        ((PNG, {"n": 1}), [PNG_NOTE, {"n": 1}]),
        ({"a": [{"b": {PNG}}], "n": None}, {"a": [{"b": [PNG_NOTE]}], "n": None}),
        (namedtuple("Pair", "n scan")(1, PNG), {"n": 1, "scan": PNG_NOTE}),
        (Plotted(), {"plot": PNG_NOTE}),
        (pd.DataFrame({"scan": [PNG]}), [{"scan": PNG_NOTE}]),
        (Page(PNG), {"scan": PNG_NOTE}),
        (Sheet(PNG), {"SCAN": PNG_NOTE}),
        (Album(scans=[PNG]), {"pages": [PNG_NOTE]}),
        (Media("image/jpg", PNG.data, PNG.name), PNG_NOTE),
    ],
)
async def test_media_is_found_wherever_it_is_in_a_result(value, read):
    before = repr(value)
    message = await result_of(value)
    assert (message.text if isinstance(read, str) else json.loads(message.text)) == read
    assert (message.media, repr(value)) == ((PNG,), before)


@pytest.mark.parametrize(
    "media",
    [
        Media("audio/wav", b"RIFF1234WAVE"),
        Media("image/svg+xml", b"<svg/>"),
        Media("image/png", b""),
    ],
)
async def test_what_no_provider_takes_is_only_named(media):
    message = await result_of(media)
    assert message.text.startswith("[not shown, since") and media.media_type in message.text
    assert (message.media, message.is_error) == ((), False)


async def test_a_result_that_contains_itself_is_an_error():
    loop = [PNG]
    loop += [loop, loop]
    message = await result_of(loop)
    assert message.is_error and "contains itself" in message.text and not message.media


@pytest.mark.parametrize(("first", "second"), list(pairwise((*PROVIDERS, PROVIDERS[0]))))
async def test_each_wire_sends_parts_and_so_does_the_model_that_takes_over(first, second):
    with (
        ModelServer([reply(first, "", CALLS), error(402, "No credit.")]) as failing,
        ModelServer([reply(second, "Seen."), reply(second, "Again.")]) as rescuer,
    ):
        models = {"model": model_at(failing, first), "failover": [model_at(rescuer, second)]}
        result = await Agent("a", tools=[report, now], **models).prompt("Go.")
        await Agent("a", model=model_at(rescuer, second)).prompt("More.", history=result.messages)

    assert result.text == "Seen." and has_parts(first, failing.requests[1])
    assert [has_parts(second, body) for body in rescuer.requests] == [True, True]
    if first == "openai-chat":  # Nothing may come between the results of one reply.
        roles = [message["role"] for message in failing.requests[1]["messages"]]
        assert roles[-3:] == ["tool", "tool", "user"]


@pytest.mark.parametrize(
    ("status", "words", "kept"),
    [
        (500, "image input is not supported - hint: you may need to provide the mmproj", [PDF_64]),
        (400, "messages[3].content must be a string", []),
        (400, "Invalid value: 'file'. Supported values are: 'text' and 'image_url'.", [PNG_64]),
    ],
)
async def test_a_model_that_refuses_media_is_told_what_it_misses(status, words, kept):
    script = [reply("openai-chat", "", CALLS), error(status, words), reply("openai-chat", "Oh.")]
    with ModelServer(script) as server:
        result = await Agent("a", model=model_at(server), tools=[report, now]).prompt("Go.")
    sent = json.dumps(server.requests[-1])
    assert [data for data in (PNG_64, PDF_64) if data in sent] == kept
    assert sent.count("is left out") == 2 - len(kept) and result.messages[2].media == (PNG, PDF)


def test_the_embedded_model_is_told_that_it_cannot_see_them():
    result = ToolMessage("1", "report", PNG_NOTE, media=(PNG,))
    [message] = as_plain_chat(Request("", [result])).messages
    assert PNG_NOTE in message.text and "cannot see" in message.text and not message.media


async def test_they_survive_a_resume_and_a_stored_conversation_and_are_never_shown(project):
    events = []
    rabbet.observers.subscribe(events.append)
    script = [reply("anthropic", "", [each]) for each in CALLS] + [reply("anthropic", "Seen.")] * 2
    with ModelServer(script) as server:
        tools = [report, tool(now, needs_approval=True)]
        agent = Agent("a", model=model_at(server, "anthropic"), tools=tools)
        parked = await agent.run("Go.", ask="park", conversation="c")
        done = await rabbet.answer(parked.id, Approve())
        await agent.run("More.", conversation="c")

    assert (parked.status, done.output) == ("waiting", "Seen.")
    assert [has_parts("anthropic", body) for body in server.requests] == [False, True, True, True]
    for shown in (
        repr(events),
        project.rabbet("show", done.id).stdout,
        project.rabbet("show", done.id, "--json").stdout,
    ):
        assert PNG_NOTE in shown and PNG_64 not in shown and "pixels" not in shown


async def test_a_stream_shows_the_notes():
    agent = Agent("a", model=calling(call("report")), tools=[report])
    chunks = [chunk async for chunk in agent.stream("Go.")]
    [result] = [chunk.result for chunk in chunks if type(chunk).__name__ == "ToolResultChunk"]
    assert result == {"total": 612, "files": [PNG_NOTE, PDF_NOTE]}


async def test_a_recording_without_content_keeps_no_media():
    agent = Agent("a", model=calling(call("report")), tools=[report])
    with rabbet.record(content=False):
        result = await agent.prompt("Go.")
    facts = repr(await open_store().read(result.run_id))
    assert "ToolEnded" in facts and "pixels" not in facts
