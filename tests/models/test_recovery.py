"""Retry, failover, and the limits on silence, size and requests in flight."""

import asyncio
import itertools
import time
from email.utils import formatdate

import pytest

from rabbet import Agent, AgentError, observers
from rabbet.models import ModelError, Request, UserMessage, endpoint_model
from tests.support.server import (
    HANG_UP,
    ModelServer,
    Response,
    call,
    chunk,
    closed_port,
    dropped,
    error,
    events,
    raw,
    silent,
)
from tests.support.wires import counting_tools, model_at

A_CALL = chunk({"tool_calls": [{"id": "x", "function": {"name": "now", "arguments": "{}"}}]})
BREAKS = {
    "a closed socket": dropped("Some"),
    "silence": silent("Some"),
    "an event that is not JSON": events(chunk({"content": "Some"}), A_CALL, "{oops", "[DONE]"),
    "an early end": events(chunk({"content": "Some"}), A_CALL),
    "an error event": events(chunk({"content": "Some"}), A_CALL, {"error": {"message": "Busy."}}),
}


async def failure_of(model):
    with pytest.raises(ModelError) as raised:
        async for _ in model.stream(Request("", [UserMessage("Hi.")])):
            pass
    return raised.value


@pytest.mark.parametrize("how", BREAKS)
async def test_a_broken_stream_is_retried_and_then_fails_over(how):
    tools, ran = counting_tools()
    heard = []
    observers.subscribe(heard.append)
    with ModelServer(lambda body: BREAKS[how]) as first, ModelServer(["Whole."]) as second:
        patience = 0.3 if how == "silence" else 60
        failing = model_at(first, name="one", retries=1, idle_timeout=patience)
        agent = Agent("a", model=failing, failover=[model_at(second, name="two")], tools=tools)
        *chunks, last = [c async for c in agent.stream("Go.")]

    assert [c.failover for c in chunks if c.kind == "reset"] == [False, True]
    assert [c.kind for c in chunks[-2:]] == ["reset", "text"] and last.result.text == "Whole."
    assert ran == [] and second.requests[0]["messages"] == [{"role": "user", "content": "Go."}]
    assert last.result.steps[0].model == "openai-chat/two"
    assert heard[-1].to_dict()["failoverAttempts"] == 1


async def test_a_model_that_was_given_up_on_is_not_asked_again_in_that_run():
    with (
        ModelServer(lambda body: error(503)) as first,
        ModelServer([call("now"), "A", "B"]) as next,
    ):
        agent = Agent(
            "a", model=model_at(first), failover=[model_at(next)], tools=counting_tools()[0]
        )
        await agent.prompt("One.")
        assert len(first.requests) == 3
        await agent.prompt("Two.")
        assert len(first.requests) == 6


async def test_when_every_model_fails_the_error_names_each():
    with ModelServer([error(401, "Bad key."), error(404, "No such model.")]) as server:
        agent = Agent("a", model=model_at(server, name="x"), failover=[model_at(server, name="y")])
        with pytest.raises(AgentError, match=r"chat/x .*Bad key.*api_key.*chat/y .*No such model"):
            await agent.prompt("Hi.")


PER_DAY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}]


@pytest.mark.parametrize(
    ("served", "trouble"),
    [
        *((error(status), "transient") for status in (408, 409, 429, 500, 503, 529)),
        *((error(status), "refused") for status in (400, 401, 403, 404, 422)),
        (raw("<html>\nBad\x1b[2J gateway</html>" * 999, 502, "text/html"), "transient"),
        (error(400, code="tool_use_failed"), "transient"),
        (error(400, headers={"x-should-retry": "true"}), "transient"),
        (error(500, headers={"x-should-retry": "false"}), "refused"),
        (error(402), "quota"),
        (error(429, code="insufficient_quota"), "quota"),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), "quota"),
        (error(400, "Your credit balance is too low"), "quota"),
        (error(429, details=PER_DAY), "quota"),
        (error(429, "Quota exceeded for input token count a minute"), "transient"),
        (error(400, code="context_length_exceeded"), "overflow"),
        (error(400, "prompt is too long: 300000 tokens"), "overflow"),
        (error(500, type="exceed_context_size_error"), "overflow"),
        (events({"error": {"code": 400, "message": "No."}}), "refused"),
    ],
)
async def test_only_what_may_pass_is_retried(served, trouble):
    with ModelServer(lambda body: served) as server:
        failure = await failure_of(model_at(server))
    assert (failure.trouble, len(server.requests)) == (trouble, 3 if trouble == "transient" else 1)
    assert str(failure).isprintable() and len(str(failure)) < 900


@pytest.mark.parametrize(
    ("served", "seconds"),
    [
        (error(429, headers={"retry-after": "7"}), 7),
        (error(429, headers={"retry-after": "7", "retry-after-ms": "1500"}), 1.5),
        (error(429, headers={}, details=[{"retryDelay": "14s"}]), 14),
        (error(429, headers={"retry-after": formatdate(0, usegmt=True)}), 0),
        (error(429, headers={"retry-after": "soon"}), None),
        (error(429, headers={"retry-after": "-1"}), None),
    ],
)
async def test_the_servers_wait_is_read(served, seconds):
    with ModelServer([served]) as server:
        assert (await failure_of(model_at(server, retries=0))).retry_after == seconds


async def test_the_servers_wait_is_kept_unless_it_is_too_long():
    script = [error(429, headers={"retry-after": wait}) for wait in ("0.2", "3600")]
    with ModelServer(script) as server:
        started = time.monotonic()
        await failure_of(model_at(server, retries=5))
    assert time.monotonic() - started >= 0.2 and len(server.requests) == 2


async def test_an_overflow_fails_over_or_names_the_cure():
    overflow = error(400, "This model's maximum context length is 8 tokens")
    with ModelServer([overflow, "Fits.", overflow]) as server:
        agent = Agent("a", model=model_at(server), failover=[model_at(server, name="large")])
        assert (await agent.prompt("Hi.")).text == "Fits."
        with pytest.raises(AgentError, match=r"context window is full.*trim"):
            await Agent("a", model=model_at(server)).prompt("Hi.")


async def test_a_lost_attempts_tokens_are_counted():
    lost = events(chunk({"content": "a"}, usage={"prompt_tokens": 100, "completion_tokens": 1}))
    with ModelServer([lost, "Hi."]) as server:
        assert (await Agent("a", model=model_at(server)).prompt("Hi.")).tokens.total == 116


async def test_a_server_that_is_down_gives_its_address_and_the_cure(monkeypatch):
    with closed_port() as url:
        monkeypatch.setenv("OLLAMA_BASE_URL", url)
        monkeypatch.setenv("RABBET_RETRIES", "0")
        with pytest.raises(AgentError) as raised:
            await Agent("a", model="ollama/m").prompt("Hi.")
    assert raised.value.message == (
        f"ollama/m at {url}: cannot connect (no answer): start the server, or check OLLAMA_BASE_URL"
    )


async def test_a_server_that_never_answers_is_given_up_on():
    with ModelServer(lambda body: asyncio.Event().wait()) as server:
        failure = await failure_of(model_at(server, retries=0, idle_timeout=0.1))
    assert failure.trouble == "transient" and "sent nothing for 0.1 s" in str(failure)


async def test_a_slow_stream_or_a_slow_consumer_is_not_silence():
    slow = Response(events(*[chunk({"content": "a"})] * 60, "[DONE]").pieces, gap=0.03)
    with ModelServer([slow]) as server:
        stream = Agent("a", model=model_at(server, retries=0, idle_timeout=1)).stream("Hi.")
        await anext(stream)
        await asyncio.sleep(1.1)
        assert [c async for c in stream][-1].result.text == "a" * 60


@pytest.mark.parametrize(
    "endless",
    [
        Response(itertools.chain([b'data: {"x": "'], itertools.repeat(b"x" * 2**16, 2**12))),
        Response(itertools.repeat(events(chunk({"content": "x" * 2**16})).pieces[0], 2**12)),
        Response(itertools.repeat(b"[" * 2**16, 2**12), content_type="application/json"),
        Response([b"{"], headers={"content-length": str(2**30)}, ending="hang"),
    ],
)
async def test_a_reply_over_32_mb_is_refused_and_not_retried(endless):
    with ModelServer([endless]) as server:
        assert "limit of 32 MB" in str(await failure_of(model_at(server)))
    assert len(server.requests) == 1


async def test_a_providers_models_share_its_limit_on_requests_in_flight():
    in_flight, seen, full = [], [], asyncio.Event()

    async def answer(body):
        in_flight.append(body)
        seen.append(len(in_flight))
        if len(in_flight) == 3:
            full.set()
        await full.wait()
        await asyncio.sleep(0.01)
        in_flight.pop()
        return "Hi."

    with ModelServer(answer) as server:
        agents = [Agent("a", model=model_at(server, name=n, max_in_flight=3)) for n in "xy"]
        await asyncio.gather(*(agent.prompt("Hi.") for agent in agents * 10))
    assert max(seen) == 3 and len(seen) == 20


async def test_an_abandoned_stream_gives_up_its_place():
    with ModelServer([silent("Some"), "Hi."]) as server:
        agent = Agent("a", model=model_at(server, max_in_flight=1))
        stream = agent.stream("Hi.")
        await anext(stream)
        await stream.aclose()
        assert (await agent.prompt("Hi.")).text == "Hi."


async def test_requests_share_a_connection():
    with ModelServer(lambda body: "Hi.") as server:
        agent = Agent("a", model=endpoint_model("vllm/m", base_url=server.url))
        for _ in range(6):
            await agent.prompt("Hi.")
    assert len(set(server.peers)) < 6


async def test_a_pooled_connection_that_has_gone_stale_costs_no_attempt():
    whole = raw({"choices": [{"message": {"content": "Hi."}}]})
    with ModelServer([HANG_UP, whole, HANG_UP, whole]) as server:
        model = model_at(server, retries=0)
        assert "broke before a reply" in str(await failure_of(model))  # That one was new.
        for _ in range(2):
            assert (await Agent("a", model=model).prompt("Hi.")).text == "Hi."


async def test_a_refusal_to_force_a_call_may_come_inside_a_200():
    refusal = events({"error": {"code": 400, "message": "No endpoint supports that tool_choice."}})
    with ModelServer(
        lambda body: refusal if "tool_choice" in body else call("submit", value=7)
    ) as server:
        assert (await Agent("a", model=model_at(server), output=int).prompt("Go.")).output == 7
    assert len(server.requests) == 2
