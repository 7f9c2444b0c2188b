"""Requests are fitted to their model, by the table or by what a server's refusals teach.

Each server here enforces a rule, in its vendor's words.
"""

import asyncio
import itertools
import json

import pytest

from rabbet import Agent, AgentError, Settings
from rabbet.models import AssistantMessage, Call, Media, ToolMessage, UserMessage, endpoint_model
from tests.support.server import KEY, ModelServer, chunk, error, events, raw
from tests.support.wires import SIGNATURE, counting_tools, model_at, reply

PDF = Media("application/pdf", b"%PDF", "report.pdf")


def wire_of(body):
    if "contents" in body:
        return "google"
    if "input" in body:
        return "openai"
    is_claude = body["messages"][0]["role"] == "user" and "cache_control" in body
    return "anthropic" if is_claude else "openai-chat"


def enforcing(rule, text="Hi.", calls=()):
    """A server that refuses a body with what `rule` says of it, and otherwise answers."""

    def answer(body):
        refusal = rule(body)
        if not refusal:
            return reply(wire_of(body), text, calls)
        return (
            error(400, refusal, type="invalid_request_error") if type(refusal) is str else refusal
        )

    return ModelServer(answer)


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "rabbet"]


async def ask(model, **settings):
    return await Agent("a", model=model, settings=Settings(**settings)).prompt("Go.")


EXTRA_INPUT = {"type": "extra_forbidden", "msg": "Extra inputs are not permitted"}
REFUSED_SETTINGS = [
    ("openai", "temperature", "Unsupported parameter: 'temperature' is not supported with this."),
    ("openai", "top_p", "Unsupported parameter: 'top_p' is not supported with this model."),
    (
        "azure",
        "temperature",
        "Unsupported value: 'temperature' does not support 0.2 with this model. "
        "Only the default (1) value is supported.",
    ),
    ("azure", "stop", error(400, "Unsupported parameter.", param="stop", code="unsupported")),
    ("xai", "stop", raw({"code": "x", "error": "Argument not supported on this model: stop"}, 400)),
    ("vllm", "temperature", "invalid temperature: only 1 is allowed for this model"),
    ("vllm", "top_p", "`temperature` and `top_p` cannot both be specified for this model."),
    ("vllm", "temperature", "`temperature` is deprecated for this model."),
    ("vllm", "temperature", "temperature must be 1.0 for this model"),
    ("vllm", "top_p", "Malformed input request: extraneous key [top_p] is not permitted"),
    ("vllm", "stop", "This model doesn't support the stopSequences field."),
    ("mistral", "top_p", raw({"detail": [{**EXTRA_INPUT, "loc": ["body", "top_p"]}]}, 422)),
    (
        "openrouter",
        "temperature",
        events({"error": {"code": 400, "message": "Unsupported parameter: 'temperature'"}}),
    ),
]


@pytest.mark.parametrize(("provider", "setting", "refusal"), REFUSED_SETTINGS)
async def test_a_refused_setting_is_dropped_remembered_and_named_once(
    provider, setting, refusal, caplog
):
    given = {"temperature": 0.2, "top_p": 0.5} | ({} if provider == "openai" else {"stop": ["X"]})
    with enforcing(lambda body: setting in body and refusal) as server:
        model = model_at(server, provider, "my-deployment", retries=0)
        assert [(await ask(model, **given)).text for _ in range(2)] == ["Hi."] * 2
    assert [setting in body for body in server.requests] == [True, False, False]
    assert server.requests[-1].keys() >= given.keys() - {setting}
    [warning] = warnings(caplog)
    assert f"`{setting}`" in warning and "my-deployment" in warning


async def test_many_callers_learn_several_lessons_at_once(caplog):
    def rule(body):
        refused = [name for name in ("temperature", "top_p", "stream_options") if name in body]
        return refused and f"Unsupported parameter: '{refused[0]}'"

    with enforcing(rule) as server:
        model = model_at(server, "azure", retries=0)
        mixes = [{"temperature": 0}, {"top_p": 1}, {"temperature": 0, "top_p": 1}] * 20
        results = await asyncio.gather(*(ask(model, **mix) for mix in mixes))
        sent = len(server.requests)
        await ask(model, temperature=0, top_p=1)
    assert {result.text for result in results} == {"Hi."} and len(server.requests) == sent + 1
    assert len(warnings(caplog)) == 2


UNRELATED = [
    "Invalid 'temperature': decimal above maximum value. Expected a value <= 2, but got 7.",
    "Unsupported value: temperature must be between 0 and 1",
    "Invalid schema for function 'weather': in property 'temperature', 'if' is not permitted.",
    "messages.1.content.0: Invalid `signature` in `thinking` block",
    "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
    "Unknown parameter: 'seed'. Try one of temperature, top_p or stop.",
    "This model's maximum context length is 4096 tokens, so max_tokens must be at most 100.",
    "Your prompt was flagged, and cannot be answered.",
    raw({"detail": [{**EXTRA_INPUT, "loc": ["body", "x"], "input": {"temperature": 7}}]}, 422),
    error(403, "Unsupported parameter: 'temperature'"),
]


@pytest.mark.parametrize("refusal", UNRELATED)
async def test_an_unrelated_refusal_is_reported_at_once(refusal, caplog):
    with enforcing(lambda body: refusal) as server, pytest.raises(AgentError):
        model = model_at(server, retries=0)
        await ask(model, temperature=7, top_p=1, stop=["X"], reasoning="low", max_tokens=900)
    assert len(server.requests) == 1 and not warnings(caplog)


async def test_a_lesson_that_does_not_help_is_forgotten(caplog):
    misleading = error(400, "temperature is not supported for audio")
    with ModelServer([misleading, misleading, "Hi."]) as server:
        model = model_at(server, retries=0)
        with pytest.raises(AgentError, match="for audio"):
            await ask(model, temperature=0)
        await ask(model, temperature=0)
    assert ["temperature" in body for body in server.requests] == [True, False, True]
    assert not warnings(caplog)


async def test_a_changed_request_that_fails_otherwise_gives_both_errors():
    script = [error(400, "For tools, use /v1/responses."), error(404, "No such route.")]
    with ModelServer(script) as server, pytest.raises(AgentError, match=r"No such.*For tools"):
        await Agent("a", model=model_at(server), tools=counting_tools()[0]).prompt("Go.")


async def test_a_server_that_always_wants_less_is_given_up_on():
    server = enforcing(lambda body: f"max_tokens must be at most {body['max_tokens'] - 1}")
    with server, pytest.raises(AgentError, match="at most"):
        await ask(model_at(server, "vllm"), max_tokens=9000)
    assert len(server.requests) == 13


async def test_what_is_refused_only_while_reasoning_is_still_sent_without():
    def rule(body):
        return "reasoning" in body and "temperature" in body and "Unsupported: 'temperature'"

    with enforcing(rule) as server:
        model = model_at(server, "openai")
        await ask(model, temperature=0, reasoning="high")
        await ask(model, temperature=0)
    assert ["temperature" in body for body in server.requests] == [True, False, True]


async def test_a_refusal_after_some_text_resets_the_stream():
    late = events(chunk({"content": "H"}), {"error": {"code": 400, "message": "Unsupported: stop"}})
    with ModelServer([late, "Hi."]) as server:
        agent = Agent("a", model=model_at(server, retries=0), settings=Settings(stop=["X"]))
        assert [c.kind async for c in agent.stream("Go.")] == ["text", "reset", "text", "result"]


@pytest.mark.parametrize(
    ("model", "reasoning", "kept"),
    [
        ("openai/gpt-5", None, []),
        ("openai-chat/gpt-5-mini-2025-08-07", None, []),
        ("azure/o3", None, []),
        ("azure/gpt-5-2", None, ["stop", "temperature", "top_p"]),
        ("openai/gpt-5.2", None, ["temperature", "top_p"]),
        ("openai/gpt-5.2", "low", []),
        ("openai-chat/gpt-5-chat-latest", None, ["stop", "temperature", "top_p"]),
        ("openai-chat/gpt-4o", "low", ["stop", "temperature", "top_p"]),
        ("openrouter/openai/gpt-5", None, ["stop", "temperature", "top_p"]),
        ("xai/grok-4", None, ["temperature", "top_p"]),
    ],
)
async def test_a_listed_model_is_not_sent_what_it_would_refuse(model, reasoning, kept):
    with enforcing(lambda body: None) as server:
        model = model_at(server, *model.split("/", 1))
        await ask(model, temperature=0.2, top_p=0.5, stop=["X"], reasoning=reasoning)
    assert sorted(server.requests[0].keys() & {"temperature", "top_p", "stop"}) == kept


def reasoning_in(body):
    """The word or the number that a request asks for."""
    if thinking := body.get("thinking"):
        return thinking.get("budget_tokens") or body.get("output_config", {}).get("effort", "none")
    if config := body.get("generationConfig", {}).get("thinkingConfig"):
        return config.get("thinkingLevel", "").lower() or config["thinkingBudget"] or "none"
    return body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")


def older_claude(sent, body):
    if type(sent) is not int:
        return sent != "none" and "adaptive thinking is not supported on this model"
    if sent < 1024:
        return "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"
    return sent >= body["max_tokens"] and "`max_tokens` must be greater than `budget_tokens`"


def newest_claude(sent, body):
    cure = (
        'is not supported for this model. Use "thinking.type.adaptive" and "output_config.effort"'
    )
    return (
        body["thinking"]["type"] != "adaptive"
        and f'"thinking.type.{body["thinking"]["type"]}" {cure}'
    )


def claude_4_6(sent, body):
    words = "This model does not support effort level 'xhigh'. Supported levels: high, low, max."
    return sent == "xhigh" and words


def gemini_2_5_pro(sent, body):
    if sent == "none":
        return "Budget 0 is invalid. This model only works in thinking mode."
    if type(sent) is str:
        return "Thinking level is not supported for this model."
    words = f"The thinking budget {sent} is invalid. Please choose a value between 128 and 32768."
    return not 128 <= sent <= 32768 and words


def gemini_3_pro(sent, body):
    if sent == "none":
        return "Budget 0 is invalid. This model only works in thinking mode."
    words = f"Thinking level {sent.upper()} is not supported for this model."
    return sent not in ("low", "high") and words


def mistral(sent, body):
    choices = "[<ReasoningEffort.high: 'high'>, <ReasoningEffort.none: 'none'>]"
    words = f"reasoning_effort {sent} is not supported for this model, supported values: {choices}"
    return sent not in ("none", "high") and words


def o3(sent, body):
    return sent not in ("low", "medium", "high") and (
        f"Unsupported value: '{sent}' is not supported with the 'o3' model. "
        "Supported values are: 'low', 'medium', and 'high'."
    )


def no_reasoning(sent, body):
    return "Unsupported parameter: 'reasoning.effort' is not supported with this model."


def qwen3(sent, body):
    return (
        sent not in ("none", "default") and "`reasoning_effort` must be one of `none` or `default`"
    )


REASONING = [
    ("anthropic/claude-haiku-4-5", older_claude, "low", 2048),
    ("anthropic/claude-sonnet-4-5@20250929", older_claude, "medium", 8192),
    ("anthropic/us.anthropic.claude-sonnet-4-20250514-v1:0", older_claude, "high", 24576),
    ("anthropic/claude-haiku-4-5", older_claude, 10, 1024),
    ("anthropic/claude-haiku-4-5", older_claude, "none", "none"),
    ("anthropic/claude-sonnet-5", newest_claude, 8000, "medium"),
    ("anthropic/claude-sonnet-5", newest_claude, "minimal", "low"),
    ("anthropic/global.anthropic.claude-opus-5-5", newest_claude, "none", "low"),
    ("anthropic/claude-fable-5-1", newest_claude, 0, "low"),
    ("anthropic/claude-opus-4-6", claude_4_6, "xhigh", "max"),
    ("google/gemini-2.5-pro", gemini_2_5_pro, "low", 2048),
    ("google/gemini-2.5-pro", gemini_2_5_pro, 99999, 32768),
    ("google/gemini-2.5-pro", gemini_2_5_pro, "none", 128),
    ("google/gemini-3-pro-preview", gemini_3_pro, "none", "low"),
    ("google/gemini-3-pro-preview", gemini_3_pro, "medium", "high"),
    ("mistral/mistral-small-latest", mistral, "low", "high"),
    ("mistral/mistral-small-latest", mistral, 500, "high"),
    ("openai/o3", o3, "none", "low"),
    ("openai/o3", o3, "max", "high"),
    ("openai/gpt-4.1", no_reasoning, "high", None),
    ("openai/gpt-4.1", no_reasoning, "none", None),
    ("groq/qwen/qwen3-32b", qwen3, "high", None),
    ("groq/qwen/qwen3-32b", qwen3, "default", "default"),
]


@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "unlisted"])
@pytest.mark.parametrize(("name", "rule", "asked", "expected"), REASONING)
async def test_reasoning_is_sent_as_the_nearest_that_is_taken(
    name, rule, asked, expected, is_listed, caplog
):
    provider, name = name.split("/", 1)
    with enforcing(lambda b: (sent := reasoning_in(b)) and rule(sent, b)) as server:
        model = model_at(server, provider, name if is_listed else "mine", retries=0)
        await ask(model, reasoning=asked)
        first = len(server.requests)
        await ask(model, reasoning=asked)
    assert reasoning_in(server.requests[-1]) == expected and len(server.requests) == first + 1
    assert first == 1 or not is_listed
    assert len(warnings(caplog)) == (asked != expected)


async def test_a_misspelt_effort_is_the_users_to_correct():
    server = enforcing(lambda body: o3(reasoning_in(body), body))
    with server, pytest.raises(AgentError, match="hihg"):
        await ask(model_at(server, "openai"), reasoning="hihg")


@pytest.mark.parametrize(("max_tokens", "budget"), [(30000, 24576), (4000, 2000), (1000, None)])
async def test_claudes_budget_leaves_room_for_its_answer(max_tokens, budget):
    with enforcing(lambda b: (sent := reasoning_in(b)) and older_claude(sent, b)) as server:
        model = model_at(server, "anthropic", "claude-haiku-4-5")
        await ask(model, reasoning="high", max_tokens=max_tokens)
    assert [(reasoning_in(b), b["max_tokens"]) for b in server.requests] == [(budget, max_tokens)]


@pytest.mark.parametrize(
    ("provider", "asked", "words"),
    [
        ("anthropic", None, "max_tokens: 16384 > 8192, which is the maximum allowed number"),
        ("openai-chat", 99999, "max_tokens is too large: 99999. This model supports at most 8192"),
        ("groq", 99999, "`max_tokens` must be less than or equal to `8192`"),
        ("vllm", 99999, "max_tokens cannot exceed 8192"),
        ("vllm", 99999, "max_tokens must not be greater than 8,192"),
        ("vllm", 99999, "max_tokens must be between 1 and 8192"),
        ("vllm", 99999, "InvalidParameter: Range of max_tokens should be [1, 8192]"),
        ("deepseek", 99999, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        (
            "google",
            99999,
            "It has a maxOutputTokens value of 99999 but the supported range is from 1 "
            "(inclusive) to 8193 (exclusive).",
        ),
    ],
)
async def test_an_output_limit_is_lowered_to_the_models_own(provider, asked, words):
    with enforcing(lambda body: 'okens": 8192' not in json.dumps(body) and words) as server:
        assert (await ask(model_at(server, provider), max_tokens=asked)).text == "Hi."
    assert len(server.requests) == 2


async def test_instructions_go_to_the_user_where_there_is_no_system_role():
    words = "Unsupported value: 'messages[0].role' does not support 'system' with this model."
    with enforcing(lambda body: body["messages"][0]["role"] == "system" and words) as server:
        await Agent("a", "Be brief.", model=model_at(server)).prompt("Go.")
    assert server.requests[-1]["messages"] == [{"role": "user", "content": "Be brief.\n\nGo."}]


async def test_each_model_of_a_failover_list_has_its_own_settings():
    shared = Settings(temperature=0.2, max_tokens=50, extra={"metadata": {"team": "a"}})
    own = Settings(temperature=0, reasoning="high", extra={"metadata": {"tier": "b"}})
    with ModelServer([error(402), "Hi."]) as server:
        first, second = model_at(server, "vllm"), model_at(server, "vllm", settings=own)
        await Agent("a", model=first, failover=[second], settings=shared).prompt("Go.")
    fields = ("temperature", "max_tokens", "reasoning_effort", "metadata")
    assert [[body.get(field) for field in fields] for body in server.requests] == [
        [0.2, 50, None, {"team": "a"}],
        [0, 50, "high", {"team": "a", "tier": "b"}],
    ]
    with pytest.raises(TypeError, match="Settings"):
        model_at(server, settings={"temperature": 0})


@pytest.mark.parametrize(
    ("base", "chat", "deployment"),
    [
        ("/openai/v1", "/openai/v1/chat/completions", "mine"),
        (
            "/openai/deployments/prod?api-version=1",
            "/openai/deployments/prod/chat/completions?api-version=1",
            "prod",
        ),
    ],
)
async def test_azure_goes_over_to_responses_only_for_what_chat_refuses(base, chat, deployment):
    steps = itertools.cycle([[("c", "now", {})], []])

    def azure(body):
        if "input" in body:
            return reply("openai", "Hi.", next(steps), signed=True)
        words = (
            "Function tools with reasoning_effort are not supported for gpt-5.6 in "
            "/v1/chat/completions. Please use /v1/responses instead."
        )
        return error(400, words) if "tools" in body else reply("openai-chat", "Hi.")

    tools, ran = counting_tools()
    with ModelServer(azure) as server:
        model = endpoint_model("azure/mine", base_url=server.origin + base, api_key=KEY)
        first = await Agent("a", model=model, tools=tools).prompt("Go.")
        await Agent("a", model=model).prompt("And?", history=first.messages)
    assert ran == ["now"] and server.paths == [chat, *["/openai/v1/responses"] * 2, chat]
    assert server.requests[2]["model"] == deployment and server.headers[2]["api-key"] == KEY
    assert [SIGNATURE in json.dumps(body) for body in server.requests[2:]] == [True, False]


SUBMIT = [("c", "submit", {"value": 1})]


async def test_gemini_gets_results_and_the_users_text_in_two_contents():
    def rule(body):
        kinds = [{"functionResponse" in part for part in c["parts"]} for c in body["contents"]]
        return {True, False} in kinds and "Requests ending with a model turn are not supported."

    with enforcing(rule, "", SUBMIT) as server:
        agent = Agent("a", model=model_at(server, "google"), output=int)
        for words in ("One.", "Two."):
            assert (await agent.prompt(words, conversation="c")).output == 1
    assert server.requests[1]["contents"][-1] == {"role": "user", "parts": [{"text": "Two."}]}


async def test_gemini_is_not_forced_among_as_many_tools_as_it_once_refused():
    def rule(body):
        is_many = len(body["tools"][0]["functionDeclarations"]) > 2
        words = "Request contains an invalid argument."
        return is_many and "toolConfig" in body and error(400, words, code=400)

    with enforcing(rule, "", SUBMIT) as server:
        model = model_at(server, "google")
        for tools in (counting_tools()[0], counting_tools()[0], []):
            assert (
                await Agent("a", model=model, tools=tools, output=int).prompt("Go.")
            ).output == 1
    assert ["toolConfig" in body for body in server.requests] == [True, False, False, True]


async def test_mistral_gets_a_pdf_as_a_document_url():
    with ModelServer(["Hi."]) as server:
        await Agent("a", model=model_at(server, "mistral")).prompt("Read.", media=[PDF])
    assert server.requests[0]["messages"][0]["content"][1] == {
        "type": "document_url",
        "document_url": "data:application/pdf;base64,JVBERg==",
    }


@pytest.mark.parametrize(("provider", "cure"), [("groq", "its text"), ("azure", "Responses")])
async def test_a_pdf_is_refused_unsent_where_none_is_taken(provider, cure):
    with ModelServer([]) as server, pytest.raises(AgentError, match=f"takes no PDF.*{cure}"):
        await Agent("a", model=model_at(server, provider)).prompt("Read.", media=[PDF])
    assert not server.requests


@pytest.mark.parametrize(("provider", "requests"), [("deepseek", 1), ("vllm", 2)])
async def test_deepseek_gets_reasoning_content_on_every_assistant_message(provider, requests):
    def rule(body):
        replies = [message for message in body["messages"] if message["role"] == "assistant"]
        words = "The `reasoning_content` in the thinking mode must be passed back to the API."
        return not all("reasoning_content" in message for message in replies) and words

    history = [UserMessage("Hi."), AssistantMessage("Hello.")]
    with enforcing(rule) as server:
        await Agent("a", model=model_at(server, provider)).prompt("And?", history=history)
    assert len(server.requests) == requests


async def test_a_gateway_to_mistral_is_sent_ids_of_nine_characters():
    def rule(body):
        id = body["messages"][2]["tool_call_id"]
        return (
            len(id) != 9 and f"Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
        )

    history = [UserMessage("?"), AssistantMessage("", (Call("call_1", "now", "{}"),))]
    history.append(ToolMessage("call_1", "now", "noon"))
    with enforcing(rule) as server:
        assert (await Agent("a", model=model_at(server)).prompt("?", history=history)).text == "Hi."


async def test_qwen_on_groq_keeps_its_thoughts_out_of_the_answer():
    def groq(body):
        if body.get("reasoning_format") != "parsed":
            return "<think>Hm.</think>Hi."
        return events(chunk({"reasoning": "Hm."}), chunk({"content": "Hi."}, "stop"))

    with ModelServer(groq) as server:
        assert (await ask(model_at(server, "groq", "qwen/qwen3-32b"))).text == "Hi."
        await ask(model_at(server, "groq", "llama-3.3-70b-versatile"))
    assert "reasoning_format" not in server.requests[1]


async def test_a_passing_fault_teaches_nothing():
    faults = [error(500, "An unexpected error occurred while reasoning. Please retry.")]
    with enforcing(lambda body: faults and faults.pop()) as server:
        await ask(model_at(server, "vllm/any"), reasoning="high")
    assert [body["reasoning_effort"] for body in server.requests] == ["high", "high"]


async def test_a_ceiling_may_be_written_with_commas():
    refusal = "max_tokens must be at most 128,000"
    with enforcing(lambda body: body["max_tokens"] > 128_000 and refusal) as server:
        await ask(model_at(server, "vllm/any"), max_tokens=200_000)
    assert server.requests[-1]["max_tokens"] == 128_000


@pytest.mark.parametrize("reason", ["sensitive", "recitation"])
async def test_other_vendors_words_for_a_filter_are_no_success(reason):
    cut = {"choices": [{"delta": {"content": "The answer is"}, "finish_reason": reason}]}
    with ModelServer(lambda body: events(cut)) as server:
        assert (await ask(model_at(server, "vllm/any"))).finish_reason == "filtered"
