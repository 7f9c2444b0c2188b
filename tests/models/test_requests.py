"""What each wire sends, checked against the request types of its vendor's SDK."""

import base64
import collections.abc
import json
import types
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

import msgspec
import pytest
from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from rabbet import Agent
from rabbet.models import (
    AssistantMessage,
    Call,
    Media,
    Message,
    Settings,
    ToolMessage,
    UserMessage,
)
from tests.support.server import KEY, ModelServer, error, events
from tests.support.wires import (
    PROVIDERS,
    SIGNATURE,
    anthropic_events,
    counting_tools,
    gemini_chunk,
    model_at,
    reply,
    text_block,
)

IMAGE = Media("image/png", b"\x89PNG not really")
PDF = Media("application/pdf", b"%PDF not really", "report.pdf")
TWO_CALLS = [("call_a", "add", {"a": 1, "b": 2}), ("call_b", "now", {})]


class Line(BaseModel):
    title: str
    kind: Literal["line"]


class Order(BaseModel):
    lines: list[Line]


ORDER = {"lines": [{"title": "tea", "kind": "line"}]}


def fits(value, hint):
    """Stricter than pydantic is with these TypedDicts: no unknown key, and no lazy iterable."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, Required, NotRequired):
        return fits(value, arguments[0])
    if origin in (Union, types.UnionType):
        return any(fits(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(hint):
        fields = get_type_hints(hint, include_extras=True)
        required = {name for name, field in fields.items() if get_origin(field) is Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys()
            and all(fits(item, fields[name]) for name, item in value.items())
        )
    if origin is dict:
        return isinstance(value, dict) and all(fits(v, arguments[1]) for v in value.values())
    if origin and issubclass(origin, collections.abc.Iterable):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    return isinstance(value, int | float if hint is float else origin or hint)


def is_valid(provider, body):
    if provider == "google":
        return _is_valid_for_gemini(body)
    if provider == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    elif provider == "openai":
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsStreaming as Params,
        )
    else:
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsStreaming as Params,
        )
    return fits(body, Params)


def _is_valid_for_gemini(body):
    from google.genai import types as sdk
    from pydantic import TypeAdapter, ValidationError

    fields = {
        "contents": list[sdk.Content],
        "systemInstruction": sdk.Content,
        "tools": list[sdk.Tool],
        "toolConfig": sdk.ToolConfig,
        "generationConfig": sdk.GenerationConfig,
    }
    try:
        for name, value in body.items():
            TypeAdapter(fields[name]).validate_json(json.dumps(value))
    except (KeyError, ValidationError):
        return False
    return True


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_conversation_with_tools_reasoning_and_media_fits_the_sdks_types(provider):
    signed = provider != "openai-chat"  # OpenAI's own has no signatures; only its imitators do.
    script = [
        reply(provider, "Let me see.", TWO_CALLS, signed=signed),
        reply(provider, calls=[("call_c", "submit", ORDER)]),
        reply(provider, calls=[("call_d", "submit", ORDER)]),
    ]
    settings = Settings(max_tokens=900, temperature=0.5, stop=("END",), reasoning="low")
    tools, ran = counting_tools()
    with ModelServer(script) as server:
        model = model_at(server, provider)
        agent = Agent("a", "Be brief.", model=model, tools=tools, output=Order, settings=settings)
        await agent.prompt("Look.", media=[IMAGE, PDF], conversation="c")
        result = await agent.prompt("Again.", conversation="c")

    assert result.output == Order(**ORDER) and ran == [(1, 2), "now"]
    assert [is_valid(provider, body) for body in server.requests] == [True] * 3
    last = json.dumps(server.requests[-1])
    for media in (IMAGE, PDF):
        assert base64.b64encode(media.data).decode() in last
    assert all(word in last for word in ("Be brief.", "Let me see.", "noon", "900"))
    assert (SIGNATURE in last) == signed
    assert not is_valid(provider, json.loads(last.replace('"role"', '"part"')))


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_an_untidy_history_from_elsewhere_is_made_strict(provider):
    odd = "functions.add:0/" + "x" * 50
    history = [
        UserMessage(""),
        AssistantMessage(""),
        UserMessage("Half a pair: \ud83d"),
        AssistantMessage(" ", (Call(odd, "add", '{"a": 1'), Call("same", "no such.tool", "[1]"))),
        ToolMessage(odd, "add", "", True),
        ToolMessage("same", "no such.tool", "unknown", True),
        AssistantMessage("", (Call("same", "", "{}"),)),
        ToolMessage("same", "", "unknown", True),
    ]
    with ModelServer([reply(provider, "Fine.")]) as server:
        result = await Agent("a", model=model_at(server, provider)).prompt("So?", history=history)

    [body] = server.requests
    sent = json.dumps(body)
    assert result.text == "Fine." and is_valid(provider, body)
    assert odd not in sent and "no such.tool" not in sent and "\\ufffd" in sent
    assert sent.count('"same"') == 2  # One call and its result: the second call has another id.
    turns = body.get("contents") or body.get("messages")
    if provider in ("anthropic", "google"):
        assert [turn["role"] == "user" for turn in turns][:5] == [True, False, True, False, True]
    if provider == "anthropic":
        assert [block["type"] for block in turns[-1]["content"]] == ["tool_result", "text"]
        assert body["tool_choice"] == {"type": "none"} and len(body["tools"]) == 3


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_signature_survives_being_stored(provider):
    tools, _ = counting_tools()
    script = [reply(provider, "", TWO_CALLS, signed=True), *[reply(provider, "Done.")] * 2]
    with ModelServer(script) as server:
        first = await Agent("a", model=model_at(server, provider), tools=tools).prompt("Go.")
        stored = msgspec.json.decode(msgspec.json.encode(first.messages), type=list[Message])
        later = Agent("a", model=model_at(server, provider), tools=tools)
        await later.prompt("More.", history=stored)

    live, restored = (
        body.get("messages") or body.get("input") or body["contents"]
        for body in server.requests[1:]
    )
    assert SIGNATURE in json.dumps(live) and restored[: len(live)] == live


@pytest.mark.parametrize("second", PROVIDERS)
@pytest.mark.parametrize("first", PROVIDERS)
async def test_a_signature_is_dropped_on_failover(first, second):
    tools, ran = counting_tools()
    script = [reply(first, "Hm.", TWO_CALLS, signed=True), error(402), reply(second, "Done.")]
    with ModelServer(script) as server:
        models = model_at(server, first, "one"), model_at(server, second, "two")
        result = await Agent("a", model=models[0], failover=models[1:], tools=tools).prompt("Go.")

    sent = json.dumps(server.requests[-1])
    assert result.text == "Done." and len(ran) == 2 and is_valid(second, server.requests[-1])
    assert SIGNATURE not in sent and "fc_" not in sent and "Hm." in sent and "noon" in sent
    skip = base64.b64encode(b"skip_thought_signature_validator").decode()
    assert sent.count(skip) == (second == "google")


@pytest.mark.parametrize(
    ("provider", "field", "forced", "refusal"),
    [
        ("openai-chat", "tool_choice", "required", "Thinking mode does not support tool_choice"),
        ("openai", "tool_choice", "required", "Unsupported value for 'tool_choice'"),
        ("anthropic", "tool_choice", {"type": "any"}, "This model cannot force tool use"),
        (
            "google",
            "toolConfig",
            {"functionCallingConfig": {"mode": "ANY"}},
            "Forced function calling (ANY mode) is not supported",
        ),
    ],
)
async def test_a_call_is_forced_until_the_server_refuses_that(provider, field, forced, refusal):
    answer = reply(provider, calls=[("c", "submit", ORDER)])
    with ModelServer(lambda body: error(400, refusal) if field in body else answer) as server:
        agent = Agent("a", model=model_at(server, provider, retries=0), output=Order)
        assert (await agent.prompt("One.")).output == (await agent.prompt("Two.")).output
    assert [body.get(field) for body in server.requests] == [forced, None, None]


@pytest.mark.parametrize(
    ("provider", "path", "header", "value"),
    [
        ("openai-chat", "/v1/chat/completions", "authorization", f"Bearer {KEY}"),
        ("azure", "/v1/chat/completions", "api-key", KEY),
        ("openai", "/v1/responses", "authorization", f"Bearer {KEY}"),
        ("anthropic", "/v1/messages", "x-api-key", KEY),
        ("google", "/v1beta/models/m:streamGenerateContent?alt=sse", "x-goog-api-key", KEY),
    ],
)
async def test_the_environment_gives_the_address_and_key(
    provider, path, header, value, monkeypatch
):
    with ModelServer([reply(provider.replace("azure", "openai-chat"), "Hi.")]) as server:
        for prefix in ("OPENAI", "AZURE_OPENAI"):
            monkeypatch.setenv(f"{prefix}_BASE_URL", f"{server.url}/ ")
        for prefix in ("ANTHROPIC", "GOOGLE_GEMINI"):
            monkeypatch.setenv(f"{prefix}_BASE_URL", server.origin)
        for prefix in ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GEMINI"):
            monkeypatch.setenv(f"{prefix}_API_KEY", f"{KEY}\r\n")
        await Agent("a", model=f"{provider}/m").prompt("Hi.")
    assert (server.paths, server.headers[0][header]) == ([path], value)


async def test_schemas_are_in_each_providers_dialect():
    sent = {}
    for provider in ("openai-chat", "google"):
        with ModelServer([reply(provider, calls=[("c", "submit", ORDER)])]) as server:
            await Agent("a", model=model_at(server, provider), output=Order).prompt("Go.")
        sent[provider] = server.requests[0]["tools"][0]

    chat = sent["openai-chat"]["function"]["parameters"]
    assert "$ref" not in json.dumps(chat)
    assert set(chat["properties"]["lines"]["items"]["properties"]) == {"title", "kind"}
    gemini = json.dumps(sent["google"]["functionDeclarations"][0]["parametersJsonSchema"])
    assert '"const"' not in gemini and '"enum": ["line"]' in gemini and '"title": {' in gemini


async def test_a_recursive_type_keeps_its_references_under_an_object_root():
    class Tree(BaseModel):
        children: list["Tree"]

    with ModelServer([reply("openai-chat", calls=[("c", "submit", {"children": []})])]) as server:
        await Agent("a", model=model_at(server), output=Tree).prompt("Go.")
    schema = server.requests[0]["tools"][0]["function"]["parameters"]
    assert schema["type"] == "object" and "$ref" in schema["properties"]["children"]["items"]


async def test_extra_fields_merge_into_the_body():
    settings = Settings(top_p=0.5, extra={"generationConfig": {"seed": 7}, "tools": [{"x": {}}]})
    with ModelServer([reply("google", "Hi.")]) as server:
        model = model_at(server, "google", extra={"labels": {"team": "a"}})
        await Agent("a", model=model, tools=counting_tools()[0], settings=settings).prompt("Hi.")
    [body] = server.requests
    assert body["generationConfig"] == {"topP": 0.5, "seed": 7} and body["labels"] == {"team": "a"}
    assert [list(tool) for tool in body["tools"]] == [["functionDeclarations"], ["x"]]


@pytest.mark.parametrize("cache", [True, False])
async def test_claudes_prompt_is_marked_for_caching(cache):
    with ModelServer([reply("anthropic", "Hi.")]) as server:
        model = model_at(server, "anthropic")
        await Agent("a", "Be brief.", model=model, settings=Settings(cache=cache)).prompt("Hi.")
    assert json.dumps(server.requests[0]).count("cache_control") == (2 if cache else 0)
    assert server.headers[0]["anthropic-version"] == "2026-10-21"


async def test_claude_is_told_to_drop_thinking_that_is_bound_to_other_tools():
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

    script = [
        reply("anthropic", "One.", signed=True),
        error(400, "messages.1.content.0: The block is bound to a different conversation"),
        *[reply("anthropic", "Two.")] * 2,
    ]
    with ModelServer(script) as server:
        model = model_at(server, "anthropic", headers={"Anthropic-Beta": "mine"})
        for _ in range(3):
            await Agent("a", model=model).prompt("Go.")

    betas = [headers["anthropic-beta"] for headers in server.headers]
    assert betas == ["mine"] * 2 + ["mine,thinking-binding-controls-2026-08-01"] * 2
    body = server.requests[-1]
    assert body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert fits(body, MessageCreateParamsStreaming)


async def test_a_paused_turn_is_sent_back_and_goes_on():
    paused = events(*anthropic_events([text_block("One, ")], "pause_turn"))
    with ModelServer([paused, reply("anthropic", "two.")]) as server:
        result = await Agent("a", model=model_at(server, "anthropic")).prompt("Count.")
    assert (result.text, result.tokens.total, len(result.steps)) == ("One, two.", 30, 1)
    assert server.requests[1]["messages"][1:] == [
        {"role": "assistant", "content": [{"type": "text", "text": "One, "}]}
    ]


async def test_a_continuation_token_is_sent_back():
    paused = events(gemini_chunk([{"text": "One, "}], "CONTINUATION", continuationToken="dG9r"))
    with ModelServer([paused, reply("google", "two.")]) as server:
        result = await Agent("a", model=model_at(server, "google")).prompt("Count.")
    assert (result.text, result.tokens.total) == ("One, two.", 30)
    assert server.requests[1] == {**server.requests[0], "continuationToken": "dG9r"}


async def test_mistral_and_deepseek_get_the_histories_that_they_demand():
    history = [
        UserMessage("Time?"),
        AssistantMessage("", (Call("toolu_01abc", "now", "{}"),)),
        ToolMessage("toolu_01abc", "now", "noon"),
    ]
    with ModelServer(["Hi.", "Hi."]) as server:
        for provider in ("mistral", "deepseek"):
            model, settings = model_at(server, provider), Settings(max_tokens=9)
            await Agent("a", model=model, settings=settings).prompt("And?", history=history)

    mistral, deepseek = server.requests
    assert set(mistral) == {"model", "messages", "stream", "max_tokens"}
    assert [m["role"] for m in mistral["messages"]][2:] == ["tool", "assistant", "user"]
    id = mistral["messages"][2]["tool_call_id"]
    assert len(id) == 9 and id.isalnum()
    assert deepseek["messages"][1]["reasoning_content"] == ""


async def test_fields_that_a_compatible_server_refuses_are_put_otherwise():
    def server_of_old(body):
        unknown = body.keys() & {"stream_options", "max_completion_tokens"}
        return error(422, f"Extra inputs are not permitted: {min(unknown)}") if unknown else "Hi."

    with ModelServer(server_of_old) as server:
        agent = Agent("a", model=model_at(server, retries=0), settings=Settings(max_tokens=9))
        assert (await agent.prompt("Hi.")).text == "Hi."
    assert server.requests[-1]["max_tokens"] == 9


async def test_a_trimmed_or_branched_history_is_not_sent_from_an_old_encoding():
    start = [UserMessage("first"), AssistantMessage("one")]
    with ModelServer(lambda body: "ok") as server:
        agent = Agent("a", model=model_at(server))
        turn = (await agent.prompt("second", history=start)).messages
        await agent.prompt("left", history=[*start, *turn])
        await agent.prompt("right", history=[*start, *turn])
        await agent.prompt("short", history=turn)
        await agent.prompt("again", history=turn[:1])
    assert [[m["content"] for m in body["messages"]] for body in server.requests[1:]] == [
        ["first", "one", "second", "ok", "left"],
        ["first", "one", "second", "ok", "right"],
        ["second", "ok", "short"],
        ["second\n\nagain"],
    ]
