"""Which later requests a refusal's lesson is used for, and how soon."""

import asyncio

import pytest

from rabbet import Agent, Settings
from rabbet.models import Media
from tests.models.test_adapting import ask, enforcing, reasoning_in
from tests.support.server import ModelServer, call, error
from tests.support.wires import model_at

PNG = Media("image/png", b"\x89PNG....", "a.png")


def sent(server, field):
    return [body.get(field) for body in server.requests]


@pytest.mark.parametrize("room", [700, 1000])
async def test_a_ceiling_for_a_long_prompt_is_not_used_for_a_short_one(room):
    def rule(body):
        is_long = len(body["messages"][0]["content"]) > 100
        return is_long and body["max_tokens"] > room and f"max_tokens must be at most {room}"

    with enforcing(rule) as server:
        agent = Agent("a", model=model_at(server, "vllm"), settings=Settings(max_tokens=4000))
        for words in (500, 1, 500):
            await agent.prompt("word " * words)
    assert sent(server, "max_tokens") == [4000, room, 4000, room]


async def test_a_ceiling_that_two_unlike_prompts_met_is_used_for_all():
    with enforcing(lambda b: b["max_tokens"] > 8192 and "max_tokens cannot exceed 8192") as server:
        agent = Agent("a", model=model_at(server, "vllm"), settings=Settings(max_tokens=9000))
        for words in (500, 200, 1):
            await agent.prompt("word " * words)
    assert sent(server, "max_tokens") == [9000, 8192, 9000, 8192, 8192]


@pytest.mark.parametrize(
    ("name", "bad", "good", "words"),
    [
        ("temperature", 0.2, 1, "'temperature' does not support 0.2. Only 1 is supported."),
        ("temperature", 0, 0.7, "temperature=0 is not supported"),
        ("temperature", 0, 0.7, "temperature cannot be zero"),
        ("temperature", 1.5, 0.2, "temperature above one is not supported"),
        ("stop", ["\n"], ["END"], "Newline stop sequences are not supported"),
        ("top_p", 1, 0.9, "Unsupported value for top_p"),
        ("stop", [" "], ["END"], "stop sequences cannot be whitespace"),
        ("stop", ["<x>"], ["END"], "The stop sequence '<x>' is not allowed"),
    ],
)
async def test_a_refused_value_does_not_drop_the_others(name, bad, good, words):
    with enforcing(lambda body: body.get(name) == bad and words) as server:
        model = model_at(server, "vllm")
        for value in (bad, good, bad):
            await ask(model, **{name: value})
    assert sent(server, name) == [bad, None, good, None]


async def test_a_refused_effort_does_not_drop_the_others():
    with enforcing(lambda b: reasoning_in(b) == "max" and "Invalid reasoning effort.") as server:
        model = model_at(server, "vllm")
        for effort in ("max", "low", "max"):
            await ask(model, reasoning=effort)
    assert sent(server, "reasoning_effort") == ["max", None, "low", None]


@pytest.mark.parametrize(
    ("field", "settings"),
    [("stop", Settings(stop=("END",))), ("reasoning_effort", Settings(reasoning="high"))],
)
async def test_what_is_refused_with_tools_is_still_sent_without_them(field, settings):
    def look(): ...

    words = f"{field} is not supported with function tools"
    with enforcing(lambda body: {field, "tools"} <= body.keys() and words) as server:
        model = model_at(server, "vllm")
        for tools in ([look], [], [look]):
            await Agent("a", model=model, tools=tools, settings=settings).prompt("Hi.")
    assert [field in body for body in server.requests] == [True, False, True, False]


async def test_what_is_refused_beside_an_extra_field_is_still_sent_without_it():
    words = "temperature is incompatible with logprobs"
    with enforcing(lambda body: {"temperature", "logprobs"} <= body.keys() and words) as server:
        model = model_at(server, "vllm")
        for extra in ({"logprobs": True}, {}, {"logprobs": True}):
            await ask(model, temperature=0.2, extra=extra)
    assert sent(server, "temperature") == [0.2, None, 0.2, None]


async def test_a_refused_setting_is_dropped_whatever_its_value():
    with enforcing(lambda b: "top_p" in b and "Unsupported parameter: 'top_p'") as server:
        model = model_at(server, "vllm")
        await ask(model, top_p=0.5)
        await ask(model, top_p=0.9, temperature=0)
    assert sent(server, "top_p") == [0.5, None, None]


@pytest.mark.parametrize(
    "words",
    [
        "`temperature` and `top_p` cannot both be specified for this model. Please use only one.",
        "Unsupported parameter: 'top_p'",
    ],
)
async def test_what_is_refused_in_a_pair_is_still_sent_alone(words):
    with enforcing(lambda body: {"temperature", "top_p"} <= body.keys() and words) as server:
        model = model_at(server, "vllm")
        await ask(model, temperature=0.2, top_p=0.5)
        await ask(model, top_p=0.5)
        await ask(model, temperature=0.7, top_p=0.9)
    assert sent(server, "top_p") == [0.5, None, 0.5, None]


@pytest.mark.parametrize(
    ("words", "is_kept"),
    [
        ("At most 0 image(s) may be provided in one request.", True),
        ("The image input is too large.", False),
    ],
)
async def test_images_are_withheld_later_only_if_the_model_takes_none(words, is_kept):
    def chart():
        return PNG

    script = [call("chart"), error(400, words), "Hi.", call("chart"), "Hi."]
    with ModelServer(script) as server:
        agent = Agent("a", model=model_at(server, "vllm"), tools=[chart])
        assert [(await agent.prompt("Go.")).text for _ in range(2)] == ["Hi."] * 2
    shown = [b"image_url" in payload for payload in server.payloads]
    assert shown == [False, True, False, False, not is_kept]


@pytest.mark.parametrize("limit", [{"requests_per_minute": 1200}, {"max_in_flight": 1}])
async def test_queued_requests_use_what_the_first_one_learnt(limit):
    with enforcing(lambda b: "top_p" in b and "Unsupported parameter: 'top_p'") as server:
        model = model_at(server, "vllm", **limit)
        await asyncio.gather(*(ask(model, top_p=0.5) for _ in range(10)))
    refused = sent(server, "top_p").count(0.5)
    # On a busy machine, a few more turns may come before the first answer does.
    assert 1 <= refused <= (1 if "max_in_flight" in limit else 5)
    assert len(server.requests) == 10 + refused


async def test_a_refused_request_uses_none_of_the_stated_tokens():
    with enforcing(lambda b: b["max_tokens"] > 512 and "max_tokens cannot exceed 512") as server:
        model = model_at(server, "vllm", tokens_per_minute=5000)
        assert (await asyncio.wait_for(ask(model, max_tokens=9000), 30)).text == "Hi."
