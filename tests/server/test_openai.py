"""The official `openai` client, with its automatic retries left on."""

import asyncio
from pathlib import Path

import httpx2
import openai
import pytest
from pydantic import BaseModel

from rabbet import Agent, workflow
from rabbet.middleware import Redact
from rabbet.models import endpoint_model
from rabbet.server import create_app
from rabbet.store import open_store
from tests.support.project import wait_until
from tests.support.server import call, calls, dropped, error, paused, submit
from tests.support.serving import TOKEN

HELLO = [{"role": "user", "content": "Hello."}]


@pytest.fixture
def chat(app):
    def open(*programs, **options):
        http = app(*programs)
        client = openai.OpenAI(
            base_url=f"{http.origin}/v1", api_key=TOKEN, http_client=http, **options
        )
        assert [each.id for each in client.models.list()] == [each.name for each in programs]
        client.chat.completions.http = http
        return client.chat.completions

    return open


def streamed(chat, model="clerk", messages=HELLO):
    with chat.stream(
        model=model, messages=messages, stream_options={"include_usage": True}
    ) as stream:
        return stream.get_final_completion()


@pytest.fixture
def send(paid):
    def send(cents: int) -> str:
        """Send money."""
        paid.append(cents)
        return "sent"

    return send


def test_a_chat_with_history_and_an_image(serve, chat, send):
    served = serve([calls(("send", {"cents": 5}), text="Wait."), "Sent."] * 2)
    completions = chat(Agent("clerk", "Be a clerk.", tools=[send]))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    messages = [
        *HELLO,
        {"role": "assistant", "content": "Hi."},
        {"role": "user", "content": [image]},
    ]
    whole = completions.create(model="clerk", messages=messages, temperature=2)
    assert (whole.choices[0].message.content, whole.usage.total_tokens) == ("Sent.", 30)
    sent = served.requests[0]
    assert [each["role"] for each in sent["messages"]] == ["system", "user", "assistant", "user"]
    assert image in sent["messages"][-1]["content"] and "temperature" not in sent
    again = streamed(completions)
    assert (again.choices[0].message.content, again.usage.total_tokens) == ("Wait.\n\nSent.", 30)


def test_a_typed_output_is_json_and_a_workflow_gives_only_its_output(serve, chat):
    class Order(BaseModel):
        count: int

    @workflow
    async def shout(text: str) -> str:
        return (await Agent("drafter").prompt(text)).output.upper()

    serve([submit({"count": 2}), "A draft."])
    completions = chat(Agent("clerk", output=Order), shout)
    assert completions.parse(model="clerk", messages=HELLO, response_format=Order).choices[
        0
    ].message.parsed == Order(count=2)
    assert streamed(completions, "shout").choices[0].message.content == "A DRAFT."
    with pytest.raises(openai.NotFoundError):
        completions.create(model="openai/gpt-5", messages=HELLO)


def test_an_error_after_a_tool_is_not_retried(serve, chat, send, paid):
    serve([call("send", cents=5), error(400, "No.")] * 2)
    completions = chat(Agent("clerk", tools=[send]))
    with pytest.raises(openai.InternalServerError, match="provider: "):
        completions.create(model="clerk", messages=HELLO)
    assert paid == [5]
    with pytest.raises(openai.APIError, match="provider: "):
        streamed(completions)
    assert paid == [5, 5]


def test_a_retry_after_a_timeout_joins_the_first_run(serve, chat, send, paid, gate):
    serve([call("send", cents=5), paused("Se", gate, "nt.")])
    completions = chat(Agent("clerk", tools=[send]), timeout=0.5, max_retries=5)

    def open_the_gate(request):
        if request.headers["x-stainless-retry-count"] != "0":
            gate.set()

    completions.http.event_hooks["request"].append(open_the_gate)
    assert completions.create(model="clerk", messages=HELLO).choices[0].message.content == "Sent."
    assert paid == [5]


@pytest.mark.parametrize(("value", "payments"), [(True, [5]), (False, [])])
def test_an_approval_is_answered_on_the_runs_route(serve, chat, refund, paid, value, payments):
    serve([call("refund", cents=5), "Settled."])
    completions, key = chat(Agent("clerk", tools=[refund])), {"Idempotency-Key": "k1"}
    with pytest.raises(openai.ConflictError) as waits:
        completions.create(model="clerk", messages=HELLO, extra_headers=key)
    path = waits.value.body["message"].split()[-1]
    completions.http.post(path, json={"value": value})
    again = completions.create(model="clerk", messages=HELLO, extra_headers=key)
    assert (again.choices[0].message.content, paid) == ("Settled.", payments)


def test_a_failover_leaves_no_doubled_text(serve, chat):
    serve(lambda body: dropped("The first mo") if body["model"] == "test" else "Another answer.")
    first = endpoint_model("openai-chat/test", retries=0)
    completions = chat(Agent("clerk", model=first, failover=["openai-chat/other"]))
    assert streamed(completions).choices[0].message.content == "Another answer."


def test_the_history_does_not_get_past_the_checks_of_the_input(serve, chat):
    serve(["Noted."])
    earlier = [{"role": role, "content": "4111 1111 1111 1111"} for role in ("system", "assistant")]
    chat(Agent("clerk", middleware=[Redact("card")])).create(
        model="clerk", messages=earlier + HELLO
    )
    stored = b"".join(
        file.read_bytes() for file in Path(open_store().target).parent.glob("runs.db*")
    )
    assert b"[card]" in stored and b"4111 1111" not in stored


async def test_a_request_that_a_shutdown_cuts_off_is_retried_on_the_next_server(
    serve, send, paid, gate
):
    served = serve([call("send", cents=5), paused("Se", gate, "nt."), "Sent."])
    old, new = (create_app([Agent("clerk", tools=[send])], token=TOKEN, drain=0) for _ in "12")
    transport = httpx2.ASGITransport(old)
    http = httpx2.AsyncClient(transport=transport)
    async with openai.AsyncOpenAI(base_url="http://t/v1", api_key=TOKEN, http_client=http) as ai:
        async with old.lifespan():
            reply = asyncio.create_task(ai.chat.completions.create(model="clerk", messages=HELLO))
            await asyncio.to_thread(wait_until, lambda: len(served.requests) == 2)
            transport.app = new
        async with new.lifespan():
            assert ((await reply).choices[0].message.content, paid) == ("Sent.", [5])
