"""Whatever replies come, from whichever wires, each wire's next request is one that it takes."""

import json
import random
import re
from contextlib import ExitStack, aclosing, suppress
from dataclasses import replace

from rabbet import Agent, AgentError
from rabbet.agent.conversations import MemoryConversations
from tests.support.server import ModelServer, error, history_fault
from tests.support.wires import PROVIDERS, counting_tools, model_at, reply

IDS = ["a", "b", "", None, "x" * 70]
NAMES = ["add", "now", "submit", "no such", ""]
ARGUMENTS = [{}, {"a": 1, "b": 2}, {"value": 1}, [1], "text", None, {"a": "\ud800"}]
TEXTS = ["", " ", "Hi.", "\ud83d", "\0"]


def check_chat(body):
    assert history_fault(body["messages"]) is None


def check_responses(body):
    items, waiting, seen = body["input"], [], set()
    for position, item in enumerate(items):
        match item.get("type"):
            case "function_call":
                assert item["call_id"] and item["call_id"] not in seen
                assert isinstance(json.loads(item["arguments"]), dict)
                seen.add(item["call_id"])
                waiting.append(item["call_id"])
            case "function_call_output":
                waiting.remove(item["call_id"])
            case "reasoning":
                assert items[position + 1].get("type") in ("message", "function_call")
            case None:
                assert not waiting
    assert not waiting


def check_turns(turns, model):
    assert [turn["role"] for turn in turns] == ["user", model] * (len(turns) // 2) + ["user"]


def check_anthropic(body):
    check_turns(body["messages"], "assistant")
    waiting, ids = [], []
    for blocks in (message["content"] for message in body["messages"]):
        assert blocks and all(b["text"].strip() for b in blocks if b["type"] == "text")
        assert [b.get("tool_use_id") for b in blocks[: len(waiting)]] == waiting
        assert sum(b["type"] == "tool_result" for b in blocks) == len(waiting)
        calls = [b for b in blocks if b["type"] == "tool_use"]
        assert all(isinstance(call["input"], dict) for call in calls)
        waiting = [call["id"] for call in calls]
        ids += waiting
    assert len(set(ids)) == len(ids) and all(re.fullmatch(r"[\w-]+", id) for id in ids)


def check_gemini(body):
    turns = body["contents"]
    has_results = ["functionResponse" in turn["parts"][0] for turn in turns]
    follows_results = [False, *has_results]
    others = zip(turns, follows_results, strict=False)
    check_turns([t for t, follows in others if not (follows and t["role"] == "user")], "model")
    waiting = []
    for parts in (turn["parts"] for turn in turns):
        assert len({"functionResponse" in part for part in parts}) == 1
        assert [p["functionResponse"]["name"] for p in parts if "functionResponse" in p] == waiting
        calls = [part for part in parts if "functionCall" in part]
        assert all(isinstance(call["functionCall"]["args"], dict) for call in calls)
        assert not calls or "thoughtSignature" in calls[0]
        waiting = [call["functionCall"]["name"] for call in calls]


def unruly(provider, rng):
    def answer(body):
        count = rng.choice([0, 1, 1, 2, 4])
        calls = [[rng.choice(each) for each in (IDS, NAMES, ARGUMENTS)] for _ in range(count)]
        signed = bool(calls) if provider == "google" else rng.random() < 0.5
        whole = reply(provider, rng.choice(TEXTS), calls, signed=signed)
        cut = replace(whole, pieces=whole.pieces[: rng.randrange(len(whole.pieces))])
        return rng.choice([error(500), cut, *[whole] * 5])

    return answer


async def take_a_turn(models, keeper, rng):
    """With any order of models and any tools, and perhaps abandoned on the way."""
    first, *others = rng.sample(models, len(models))
    tools, output = counting_tools()[0][: rng.randrange(3)], rng.choice([None, int])
    options = {"max_steps": 3, "retry": rng.randrange(2), "conversations": keeper}
    agent = Agent("a", model=first, failover=others, tools=tools, output=output, **options)
    heard = []
    stream = agent.stream(rng.choice(["", " ", "Go."]), conversation="c", observer=heard.append)
    with suppress(AgentError):
        async with aclosing(stream):
            async for _ in stream:
                if rng.random() < 0.15:
                    break
    assert sum(event.kind in ("agent.completed", "agent.failed") for event in heard) == 1


async def test_conversations_that_wander_between_wires_stay_strict():
    rng = random.Random(1)
    with ExitStack() as stack:
        servers = {name: stack.enter_context(ModelServer(unruly(name, rng))) for name in PROVIDERS}
        models = [model_at(server, name, retries=0) for name, server in servers.items()]
        for _ in range(30):
            keeper = MemoryConversations()
            for _ in range(5):
                await take_a_turn(models, keeper, rng)

    checks = (check_chat, check_responses, check_anthropic, check_gemini)
    for server, check in zip(servers.values(), checks, strict=True):
        assert len(server.requests) > 30
        for body in server.requests:
            check(body)
