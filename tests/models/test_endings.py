"""How replies end, and what errors say, in each vendor's words."""

import pytest

from rabbet import Agent, AgentError
from rabbet.events import Tokens
from rabbet.models import (
    AssistantMessage,
    Call,
    ModelError,
    Reply,
    Request,
    Usage,
    UserMessage,
    embed,
)
from tests.support.server import ModelServer, calls, chunk, error, events, raw
from tests.support.wires import (
    anthropic_events,
    call_block,
    counting_tools,
    gemini_chunk,
    model_at,
    reply,
    text_block,
)

GEMINI_CALL = [{"functionCall": {"name": "now", "args": {}}}]
RESPONSES_CALL = {"type": "function_call", "call_id": "c", "name": "now", "arguments": "{}"}
REFUSALS = [
    ("anthropic", events(*anthropic_events([call_block("c", "now", "{}")], "refusal"))),
    ("openai-chat", calls(("now", {}), finish="content_filter")),
    (
        "openai",
        raw({"output": [RESPONSES_CALL, {"type": "message", "content": [{"type": "refusal"}]}]}),
    ),
    *[("google", events(gemini_chunk(GEMINI_CALL, why))) for why in ("LANGUAGE", "IMAGE_SAFETY")],
]


@pytest.mark.parametrize(("provider", "refusal"), REFUSALS)
async def test_a_refusal_runs_no_call_is_named_and_fails_over(provider, refusal):
    tools, ran = counting_tools()
    with ModelServer([refusal, refusal, refusal, "Hi."]) as server:
        model = model_at(server, provider)
        alone = await Agent("a", model=model, tools=tools).prompt("Go.")
        with pytest.raises(AgentError, match="refusal") as typed:
            await Agent("a", model=model, tools=tools, output=int, retry=0).prompt("Go.")
        rescued = Agent("a", model=model, failover=[model_at(server)], tools=tools)
        chunks = [each async for each in rescued.stream("Go.")]
    assert not ran and alone.finish_reason == "filtered" and typed.value.kind == "provider"
    assert chunks[0].failover and "refusal" in chunks[0].reason and chunks[-1].result.text == "Hi."


async def test_a_refusal_gives_the_providers_reason_and_is_paid_for():
    details = {"type": "refusal", "category": "cyber", "explanation": "It looks like malware."}
    usage = {"input_tokens": 10, "output_tokens": 5}
    served = raw({"content": [], "stop_reason": "refusal", "stop_details": details, "usage": usage})
    with ModelServer([served]) as server, pytest.raises(AgentError, match="malware") as failure:
        await Agent("a", model=model_at(server, "anthropic"), output=int, retry=0).prompt("Go.")
    assert failure.value.tokens.total == 15


async def test_a_users_own_model_runs_no_call_that_it_refused():
    class Mine:
        name = "my/model"

        async def stream(self, request):
            message = AssistantMessage("", (Call("c", "now", "{}"),))
            yield Reply(message, Usage("my", "model"), "filtered")

    tools, ran = counting_tools()
    result = await Agent("a", model=Mine(), tools=tools).prompt("Go.")
    assert not ran and result.finish_reason == "filtered"


@pytest.mark.parametrize("reason", ["OTHER", "NO_IMAGE", "SOMETHING_NEW"])
async def test_only_stop_is_a_success_on_gemini(reason):
    assert reason in str(await failure_of(events(gemini_chunk([], reason)), "google"))


@pytest.mark.parametrize(
    "reason", ["error", "abort", "insufficient_system_resource", "cancelled", "timeout", "new"]
)
async def test_an_unknown_finish_reason_runs_no_call_and_is_retried(reason):
    tools, ran = counting_tools()
    with ModelServer([calls(("now", {}), finish=reason), "Hi."]) as server:
        result = await Agent("a", model=model_at(server), tools=tools).prompt("Go.")
    assert result.text == "Hi." and not ran
    assert reason in str(await failure_of(events(chunk(finish=reason)), "vllm"))


@pytest.mark.parametrize(
    ("reason", "ending"),
    [
        *[(each, "stop") for each in ("eos", "eos_token", "end_turn", "COMPLETE", "stop_sequence")],
        ("model_context_window_exceeded", "length"),
        ("guardrail_intervened", "filtered"),
    ],
)
async def test_other_vendors_finish_reasons_keep_their_meaning(reason, ending):
    with ModelServer([calls(text="Hi.", finish=reason)]) as server:
        assert (await Agent("a", model=model_at(server)).prompt("Go.")).finish_reason == ending


async def failure_of(served, provider="openai"):
    with ModelServer([served]) as server, pytest.raises(ModelError) as failure:
        await anext(model_at(server, provider, retries=0).stream(Request("", [UserMessage("?")])))
    return failure.value


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please try again in 11.054s. Visit the limits page.", 11.054),
        ("Please try again in 250ms.", 0.25),
        ("Please try again in 2h1m2.5s.", 7262.5),
        ("Please retry after 200 seconds.", 200),
        ("Please retry in 3 minutes", 180),
        ("Please wait 11 seconds before retrying.", 11),
        ("Wait for 2 minutes.", 120),
        ("Please try again in a while.", None),
    ],
)
def test_a_wait_is_read_from_a_rate_limit_inside_a_200(words, seconds):
    from rabbet.models.errors import ServerError

    limit = ServerError({"type": "error", "code": "rate_limit_exceeded", "message": words})
    assert (limit.status, limit.trouble, limit.retry_after) == (429, "transient", seconds)


async def test_that_wait_reaches_the_caller():
    limit = {"code": "rate_limit_exceeded", "message": "Please try again in 6m0s."}
    failure = await failure_of(events({"type": "response.failed", "response": {"error": limit}}))
    assert (failure.trouble, failure.retry_after) == ("transient", 360)


@pytest.mark.parametrize(
    "words",
    [
        "You passed 5000 input tokens. However, the model's context length is only 4096 tokens.",
        "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000",
        "The input (5000 tokens) is longer than the model's context length (4096 tokens).",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "Input is too long for requested model.",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "the request exceeds the available context size, try increasing it",
        "Current length is 9000 while limit is 8192",
        "Requested tokens (5000) exceed context window of 4096",
        "the input length exceeds the context length",
        "InvalidParameter: Range of input length should be [1, 30720]",
        "The model is loaded with context length of only 4096 tokens, which is not enough.",
        "Prompt exceeds max length",
        "Too many input tokens. Max input tokens: 8192, request input token count: 9000",
        "Prompt has too many tokens",
    ],
)
async def test_an_overflow_is_known_in_any_wording(words):
    assert (await failure_of(error(400, words))).trouble == "overflow"


LIMIT = {"code": 400, "message": "Token limit reached"}


@pytest.mark.parametrize(
    "ending",
    [
        [chunk(finish="length"), chunk({"content": ""}, error=LIMIT)],
        [chunk(finish="error", error=LIMIT)],
        [{"error": LIMIT}],
        [{"choices": [{"finish_reason": "error", "error": LIMIT}]}],
    ],
)
async def test_openrouters_token_limit_is_a_length(ending):
    with ModelServer([events(chunk({"content": "Hal"}), *ending, "[DONE]")]) as server:
        result = await Agent("a", model=model_at(server, "openrouter")).prompt("Go.")
    assert (result.text, result.finish_reason) == ("Hal", "length")


async def two_turns(blocks, usage):
    """The first turn's result, and its reply as the second turn sends it back."""
    stream = list(anthropic_events(blocks, "end_turn"))
    stream[-2]["usage"] |= usage
    with ModelServer([events(*stream), reply("anthropic", "Hi.")]) as server:
        agent = Agent("a", model=model_at(server, "anthropic", "claude-sonnet-4-5"))
        result = await agent.prompt("Go.")
        await agent.prompt("More.", history=result.messages)
    return result, server.requests[1]["messages"][1]["content"]


CITATION = {"type": "web_search_result_location", "url": "https://a.example", "cited_text": "Sun"}
CITED = (
    text_block("sunny")[0],
    [{"type": "citations_delta", "citation": CITATION}, *text_block("sunny")[1]],
)


async def test_a_web_search_is_kept_apart_cited_and_priced():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}, []
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}, []
    blocks = [text_block("I will look."), search, found, text_block("It is "), CITED]
    free, _ = await two_turns(blocks, {})
    result, sent = await two_turns(blocks, {"server_tool_use": {"web_search_requests": 2}})
    assert result.text == "I will look.\n\nIt is sunny" and sent[-1]["citations"] == [CITATION]
    assert result.cost == pytest.approx(free.cost + 0.02)


async def test_citations_are_kept_in_a_reply_that_is_all_text():
    result, sent = await two_turns([CITED], {})
    assert result.messages[-1].native.data == sent and sent[0]["citations"] == [CITATION]


async def test_a_compaction_is_counted_and_sent_back():
    summary = {"type": "compaction_delta", "content": "So far.", "encrypted_content": "opaque"}
    iterations = [
        {"type": "compaction", "input_tokens": 55_000, "output_tokens": 171},
        {"type": "message", "input_tokens": 10, "output_tokens": 5},
    ]
    blocks = [({"type": "compaction", "content": None}, [summary]), text_block("Hi.")]
    result, sent = await two_turns(blocks, {"iterations": iterations})
    assert (result.text, result.tokens) == ("Hi.", Tokens(55_010, 176))
    assert sent[0] == summary | {"type": "compaction"}


@pytest.mark.parametrize("is_streamed", [True, False])
async def test_two_messages_of_one_response_are_kept_apart(is_streamed):
    items = [{"type": "message", "content": [{"type": "output_text", "text": t}]} for t in "AB"]
    stream = []
    for item, text in zip(items, "AB", strict=True):
        stream.append({"type": "response.output_text.delta", "delta": text})
        stream.append({"type": "response.output_item.done", "item": item})
    stream.append({"type": "response.completed", "response": {"output": items}})
    with ModelServer([events(*stream) if is_streamed else raw({"output": items})]) as server:
        assert (await Agent("a", model=model_at(server, "openai")).prompt("?")).text == "A\n\nB"


@pytest.mark.parametrize(
    ("limit", "words", "is_known"),
    [
        (300_000, "Requested too much, max 300000 tokens per request", True),
        (16_384, "Too many tokens overall, split into more batches.", False),
    ],
)
async def test_embeddings_are_split_by_size(limit, words, is_known, monkeypatch):
    def is_over(body):
        return len("".join(body["input"]).encode()) > limit  # A token for each byte, at worst.

    def answer(body):
        data = [{"embedding": [int(text[:3])]} for text in body["input"]]
        usage = {"prompt_tokens": len(data)}
        return error(400, words) if is_over(body) else raw({"data": data, "usage": usage})

    with ModelServer(answer) as server:
        server.use(monkeypatch)
        vectors, usage = await embed("openai/small", [f"{n:03}{'語' * 2000}" for n in range(100)])
        assert vectors == [[n] for n in range(100)] and usage.tokens.prompt == 100
        assert any(map(is_over, server.requests)) != is_known
        with pytest.raises(ModelError, match=words):
            await embed("openai/small", ["000" * limit])
