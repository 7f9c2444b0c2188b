"""The documented JSON form of messages."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rabbet import Agent, Media
from rabbet.models import (
    AssistantMessage,
    Call,
    Citation,
    Compaction,
    Native,
    ToolMessage,
    UserMessage,
    messages_from_json,
    messages_to_json,
)
from tests.store.formats.scrub import copy_fixture
from tests.support.server import ModelServer, raw
from tests.support.wires import PROVIDER_OF, RECORDINGS, model_at, reply

IMAGE = Media("image/png", bytes(range(256)), "a.png")
THOUGHT = [{"type": "thinking", "thinking": "Hm.", "role": None, "n": [10**30, 0.1]}]
EVERYTHING = [
    UserMessage("café 😀 \0 \\\udc80", (IMAGE,)),
    AssistantMessage(calls=(Call("c", "add", "{broken"),), native=Native("a/b at c", THOUGHT)),
    ToolMessage("c", "add", "", True, (IMAGE,)),
    AssistantMessage(
        "Yes.",
        compaction=Compaction(0, "So far.", 2),
        citations=(
            Citation("https://a.example", "A", "Quite", 0, 3),
            Citation("https://b.example"),
        ),
    ),
    AssistantMessage(),
]


@pytest.mark.parametrize("given_as", [str, str.encode, json.loads])
def test_everything_comes_back(given_as):
    read = messages_from_json(given_as(messages_to_json(EVERYTHING)))
    assert (read, read[1].reasoning) == (EVERYTHING, "Hm.")


def test_the_documented_example_is_written_as_it_is_read():
    page = (Path(__file__).parents[2] / "docs/messages.md").read_text(encoding="utf-8")
    example = re.search(r"```json\n(.*?)```", page, re.DOTALL)[1]
    assert json.loads(messages_to_json(messages_from_json(example))) == json.loads(example)


@pytest.mark.parametrize("name", ["1.db", "2.db"])
def test_the_messages_of_earlier_stores_are_in_this_form(name, tmp_path):
    with closing(sqlite3.connect(copy_fixture(name, tmp_path))) as db:
        stored = [json.loads(body) for (body,) in db.execute("SELECT body FROM messages")]
    assert stored and json.loads(messages_to_json(messages_from_json(stored))) == stored


@pytest.mark.parametrize(
    "path", [path for path in RECORDINGS if re.search("thinking|reasoning_tool|server", path.stem)]
)
async def test_a_provider_is_sent_the_same_history_after_a_round_trip(path):
    recording = json.loads(path.read_text(encoding="utf-8"))
    provider = PROVIDER_OF[recording["wire"]]
    first = raw(recording["body"], 200, recording["content_type"])
    with ModelServer([first, *[reply(provider, "Hi")] * 3]) as server:
        agent = Agent("a", model=model_at(server, provider))
        history = (await agent.prompt("Go.")).history
        await agent.prompt("More.", history=history)
        await agent.prompt("More.", history=messages_from_json(messages_to_json(history)))
    assert history[1].native and server.payloads[-1] == server.payloads[-2]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("[{", "not valid JSON"),
        (b'["\xff"]', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"role": "user"}', "must be a JSON array, not dict"),
        (None, "must be a JSON array"),
        (["Hi"], "messages[0] must be a JSON object"),
        ([{"text": "Hi"}], "messages[0] has the role None"),
        ([{"role": "system", "text": ""}], "instructions belong to the agent"),
        ([{"role": "user"}], "missing required field `text`"),
        ([{"role": "assistant", "content": "Hi"}], "unknown field 'content': use text, calls"),
        (
            [{"role": "assistant", "citations": [{"url": "", "name": ""}]}],
            "messages[0].citations[0] has the unknown field 'name'",
        ),
        (
            [{"role": "assistant", "calls": [{"id": "c", "name": "n", "arguments": {}}]}],
            "messages[0].calls[0].arguments cannot be read: Expected `str`, got `object`",
        ),
        (
            [{"role": "user", "text": "", "media": [{"media_type": "image/png", "data": "?"}]}],
            "messages[0].media[0].data cannot be read: Invalid base64",
        ),
        ([{"role": "assistant", "compaction": {"intact": -1}}], "negative"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named(source, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        messages_from_json(source)


@pytest.mark.parametrize(
    "given",
    [
        "",
        UserMessage("Hi"),
        [{"role": "user", "text": "Hi"}],
        [UserMessage(5)],
        [AssistantMessage(native=Native("a", object()))],
        [AssistantMessage(native=Native("a", float("nan")))],
    ],
)
def test_what_would_not_come_back_is_not_written(given):
    with pytest.raises(TypeError, match="messages"):
        messages_to_json(given)
