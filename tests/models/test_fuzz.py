"""Seeded fuzzing of the event streams: a reply or a named fault, however they are cut or bent."""

import copy
import json
import random

import msgspec
import pytest

from rabbet.models import Message, ModelError, Request, ToolMessage, UserMessage
from rabbet.models.sse import EventParser
from tests.support.searches import searched
from tests.support.server import EVENT_STREAM, ModelServer, events, raw
from tests.support.wires import EVENTS, PROVIDERS, model_at, reply

ODDITIES = [None, True, -1, 1.5, 10**30, "", " ", "x", "\ud800", [], [None], [[]], {}, {"x": {}}]


def parsed(stream, rng):
    parser, found, position = EventParser(), [], 0
    while position < len(stream):
        size = rng.choice([1, 1, 2, 7, 100])
        found += parser.feed(stream[position : position + size])
        position += size
    return found + parser.close()


def test_events_come_out_as_they_went_in_however_they_are_cut():
    for seed in range(500):
        rng = random.Random(seed)
        end = rng.choice(["\n", "\r\n", "\r"])
        documents = [{"n": n, "text": "é\n\u2028: data:" * rng.randrange(3)} for n in range(5)]
        lines = []
        for document in documents:
            lines += rng.sample(
                [": comment", "event: delta", "id: 7", "retry: 1"], rng.randrange(3)
            )
            text = json.dumps(document, indent=rng.choice([None, 1]), ensure_ascii=False)
            lines += [f"data:{rng.choice(['', ' '])}{line}" for line in text.split("\n")]
            lines += [""] * rng.randint(1, 3)
        assert [json.loads(data) for data in parsed(end.join(lines).encode(), rng)] == documents


def test_how_noise_is_cut_does_not_change_what_is_read():
    atoms = [b"data:", b"data: {", b"event: error", b"\n", b"\n", b"\r", b":", b"}", b"\xff", b"x"]
    for seed in range(2000):
        rng = random.Random(seed)
        noise = b"".join(rng.choices(atoms, k=30))
        assert parsed(noise, rng) == parsed(noise, random.Random(-seed)), seed


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def bent(provider, rng, has_searched):
    calls = [("x", "add", {"a": 1}), ("y", "now", {})]
    items = json.loads(json.dumps(list(EVENTS[provider]("Hi.", calls, True))))
    if has_searched:
        data = (piece.removeprefix(b"data: ") for piece in searched(provider).pieces)
        items = [json.loads(each) for each in data if each.startswith(b"{")]
    for _ in range(rng.randint(1, 3)):
        holder, key = rng.choice(list(places(items)))
        if rng.random() < 0.3:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(rng.choice(ODDITIES))
    if rng.random() < 0.8:
        return events(*items)
    data = bytearray(b"".join(events(*items).pieces))
    data[rng.randrange(len(data))] = rng.randrange(256)
    return raw(bytes(data), 200, EVENT_STREAM)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_bent_reply_is_a_named_fault_or_a_message_that_can_be_stored_and_sent(provider):
    served, outcomes = [], set()
    with ModelServer(lambda body: served.pop()) as server:
        model = model_at(server, provider, retries=0)
        for seed in range(350):
            served.append(bent(provider, random.Random(seed), has_searched=seed >= 250))
            history = [UserMessage("Go.")]
            try:
                *_, last = [delta async for delta in model.stream(Request("", history))]
            except ModelError:
                outcomes.add("fault")
                continue
            outcomes.add("reply")
            message = msgspec.json.decode(msgspec.json.encode(last.message), type=Message)
            assert len({call.id for call in message.calls} - {""}) == len(message.calls), seed
            history += [message, *(ToolMessage(c.id, c.name, "ok") for c in message.calls)]
            served.append(reply(provider, "Done."))
            *_, last = [delta async for delta in model.stream(Request("", history))]
            assert last.message.text == "Done.", seed
    assert outcomes == {"fault", "reply"}
