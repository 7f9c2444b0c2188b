"""Callers of one provider share a back-off, find its pace, and keep to stated limits.

With `RATE_LIMITS=full` the crowds run at full size, as docs/models.md describes.
"""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rabbet import Agent, AgentError, Settings, load_flow
from rabbet.models import ModelUnavailable, embed, pace
from tests.support.server import ModelServer, delayed, error, events, raw, text
from tests.support.wires import model_at

IS_FULL = os.environ.get("RATE_LIMITS") == "full"
RATE = 40
NAMED_WAIT = {"retry-after": "1" if IS_FULL else "0.2"}
REFUSAL = error(429, "Slow down.", headers={})


class Limited:
    """A server's script that admits `RATE` requests a second, by either common way of counting."""

    def __init__(self, counting, headers, burst):
        self.admitted = self.refused = 0
        self._counting, self._headers, self._burst = counting, headers, burst
        self._left, self._since = burst, time.monotonic()

    def __call__(self, body):
        now = time.monotonic()
        earned = (now - self._since) * RATE
        if self._counting == "bucket" or earned >= self._burst:
            self._left, self._since = min(self._left + earned, self._burst), now
        if self._left < 1:
            self.refused += 1
            return error(429, "Slow down.", headers=self._headers)
        self._left -= 1
        self.admitted += 1
        return delayed(0.2 if IS_FULL else 0, "Hi.")


CROWDS = [("agents", 30, 30, "bucket", {}), ("map", 30, 15, "window", NAMED_WAIT)]
if IS_FULL:
    CROWDS = [
        (*crowd, counting, headers)
        for crowd in [("agents", 500, 500), ("map", 1000, 1000), ("map", 1000, 100)]
        for counting in ("bucket", "window")
        for headers in (NAMED_WAIT, {})
    ]


@pytest.mark.parametrize(("kind", "size", "at_once", "counting", "headers"), CROWDS)
async def test_a_crowd_finishes_with_default_settings(
    project, serve, kind, size, at_once, counting, headers
):
    limited = Limited(counting, headers, burst=RATE if IS_FULL else 8)
    serve(limited)
    started = time.monotonic()
    if kind == "agents":
        await asyncio.gather(*(Agent("a").prompt("Hi.") for _ in range(size)))
    else:
        items = [f"item {number}" for number in range(size)]
        project.flow(
            f"- {{ id: each, map: {items}, concurrency: {at_once}, do: [{{ id: w, agent: a }}] }}"
        )
        assert (await load_flow("main").run("Go.")).status == "done"
    figures = f"{time.monotonic() - started:.1f} s, {limited.refused} refused"
    print(f"\n{kind} {size}/{at_once}, {counting} {headers}: {figures}")
    assert limited.admitted == size and 0 < limited.refused < 2 * size


def noting(times, *first, then="Hi."):
    replies = iter(first)

    def reply(body):
        times.append(time.monotonic())
        return next(replies, then)

    return reply


@pytest.mark.parametrize(
    "refusal",
    [
        error(429, headers={"retry-after": "0.3"}),
        events({"error": {"code": "rate_limit_exceeded", "message": "Please try again in 300ms"}}),
        events({"error": {"message": "Rate limit exceeded. Please wait 0.3 seconds."}}),
        raw({"error": "Too many requests, retry in 300ms"}),
        events({"error": {"status": "RESOURCE_EXHAUSTED", "message": "Retry in 300ms"}}),
    ],
    ids=["status", "inside a 200", "no code", "bare words", "named status"],
)
async def test_one_callers_refusal_pauses_the_callers_on_other_threads(refusal):
    times = []
    with ModelServer(noting(times, refusal)) as server, ThreadPoolExecutor(1) as threads:
        stream = Agent("a", model=model_at(server)).stream("Hi.")
        assert (await anext(stream)).kind == "reset"
        await stream.aclose()
        threads.submit(asyncio.run, Agent("b", model=model_at(server)).prompt("Hi.")).result()
    assert len(times) == 2 and times[1] - times[0] >= 0.3


@pytest.mark.parametrize("headers", [{}, {"retry-after": "0.05"}, {"retry-after": "3600"}])
async def test_a_crowd_that_is_refused_for_ever_fails_over_together(headers):
    def reply(body):
        return error(429, "Slow down.", headers=headers) if body["model"] == "busy" else "Hi."

    with ModelServer(reply) as server:
        busy = model_at(server, name="busy", backoff=0.05, max_in_flight=10)
        agent = Agent("a", model=busy, failover=[model_at(server, name="free")])
        results = await asyncio.gather(*(agent.prompt("Hi.") for _ in range(50)))
    assert {result.steps[0].model for result in results} == {"openai-chat/free"}
    assert sum(body["model"] == "busy" for body in server.requests) < 50 * 2


async def test_a_model_that_was_answering_is_waited_for_but_not_for_ever(monkeypatch):
    with ModelServer(noting([], "One.", *[REFUSAL] * 5, "Two.", then=REFUSAL)) as server:
        agent = Agent("a", model=model_at(server, backoff=0.001))
        assert [(await agent.prompt("Hi.")).text for _ in range(2)] == ["One.", "Two."]
        monkeypatch.setattr(pace, "MINUTE", 0.1)
        with pytest.raises(AgentError, match="429: Slow down"):
            await agent.prompt("Hi.")
    assert len(server.requests) < 7 + 20


async def test_a_request_that_alone_is_always_refused_fails():
    with ModelServer(noting([], "One.", then=REFUSAL)) as server:
        agent = Agent("a", model=model_at(server))
        await agent.prompt("Hi.")
        with pytest.raises(AgentError, match="429: Slow down"):
            await agent.prompt("Hi.")
    assert len(server.requests) == 1 + 3 + 20


@pytest.mark.parametrize(
    ("refusal", "attempts"),
    [
        (error(429, code="insufficient_quota", headers={"retry-after": "100"}), 1),
        (error(429, "Request too large for gpt-5 on tokens per min (TPM)"), 3),
    ],
)
async def test_what_going_slower_would_not_mend_is_no_rate_limit(refusal, attempts):
    with ModelServer(["One.", *[refusal] * attempts, "Two."]) as server:
        agent = Agent("a", model=model_at(server))
        await agent.prompt("Hi.")
        with pytest.raises(AgentError, match="429"):
            await agent.prompt("Hi.")
        assert (await asyncio.wait_for(agent.prompt("Hi."), 50)).text == "Two."


async def test_embeddings_wait_out_a_rate_limit(serve):
    vector = raw({"data": [{"embedding": [1.0]}]})
    serve([vector, *[error(429)] * 2, vector])
    assert [(await embed("openai/e", ["tea"]))[0] for _ in range(2)] == [[[1.0]]] * 2


async def test_a_providers_models_share_its_stated_requests_a_minute(serve, monkeypatch):
    serve(noting(times := []))
    monkeypatch.setenv("RABBET_REQUESTS_PER_MINUTE", "1200")
    agents = [Agent("a", model=f"openai-chat/{name}") for name in "xy"]
    started = time.monotonic()
    await asyncio.gather(*(agent.prompt("Hi.") for agent in agents * 4))
    assert all(sent - started >= turn * 0.05 for turn, sent in enumerate(times))


async def test_stated_tokens_a_minute_go_by_the_servers_own_count(monkeypatch):
    large = text("Hi.", usage={"prompt_tokens": 900, "completion_tokens": 50})
    with ModelServer(["Hi."] * 4 + [large, "Hi."]) as server:
        model = model_at(server, tokens_per_minute=1000)
        agent = Agent("a", model=model, settings=Settings(max_tokens=600))
        await asyncio.gather(*(agent.prompt("Hi.") for _ in range(5)))
        sixth = asyncio.create_task(agent.prompt("Far over the limit. " * 1000))
        await asyncio.wait([sixth], timeout=0.2)
        assert len(server.requests) == 5
        monkeypatch.setattr(pace, "MINUTE", 0.1)
        assert (await sixth).text == "Hi."


@pytest.mark.parametrize("variable", ["RABBET_REQUESTS_PER_MINUTE", "RABBET_TOKENS_PER_MINUTE"])
async def test_a_limit_that_is_no_number_is_named(serve, monkeypatch, variable):
    serve([])
    monkeypatch.setenv(variable, "30k")
    with pytest.raises((AgentError, ModelUnavailable), match=f"{variable} must be a number"):
        await Agent("a").prompt("Hi.")
