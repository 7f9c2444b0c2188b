"""The reasoning and the arguments that a partial request shows before its reply."""

import hashlib
import json
from collections import defaultdict

import pytest

from rabbet.models import (
    Arguments,
    AssistantMessage,
    ModelError,
    Native,
    Reasoning,
    Request,
    Reset,
    ScriptedModel,
    Settings,
    Text,
    ToolSpec,
    UserMessage,
    call,
    resolve_model,
    submit,
)
from rabbet.models.replay import Cassette
from tests.support.server import ModelServer, chunk, error, events, raw
from tests.support.wires import (
    PROVIDER_OF,
    PROVIDERS,
    RECORDINGS,
    anthropic_events,
    call_block,
    gemini_chunk,
    model_at,
    reply,
)


async def ask(model, *history, partial=True, **request):
    request = Request("", [UserMessage("Hello"), *history], partial=partial, **request)
    *pieces, last = [delta async for delta in model.stream(request)]
    return pieces, last.message


def assert_adds_up(pieces, message):
    texts, calls = defaultdict(str), defaultdict(str)
    for piece in pieces:
        if isinstance(piece, Reset):
            texts.clear()
            calls.clear()
        elif isinstance(piece, Arguments):
            calls[piece.index, piece.name] += piece.text
        else:
            texts[type(piece)] += piece.text
    assert (texts[Text], texts[Reasoning]) == (message.text, message.reasoning)
    assert calls == {(i, each.name): each.arguments for i, each in enumerate(message.calls)}


REPLIES = [path for path in RECORDINGS if "error" not in path.stem]


@pytest.mark.parametrize("path", REPLIES, ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_the_pieces_of_a_recording_add_up_to_its_reply(path):
    recording = json.loads(path.read_text(encoding="utf-8"))
    with ModelServer([raw(recording["body"], 200, recording["content_type"])] * 2) as server:
        model = model_at(server, PROVIDER_OF[recording["wire"]])
        pieces, message = await ask(model)
        plain, same = await ask(model, partial=False)
    assert_adds_up(pieces, message)
    assert plain == [piece for piece in pieces if isinstance(piece, Text)]
    assert same.reasoning == message.reasoning
    if "stream_thinking" in path.stem or "groq_stream_reasoning" in path.stem:
        assert sum(isinstance(piece, Reasoning) for piece in pieces) > 1
    if path.stem == "stream_tool_call" and recording["wire"] != "gemini":
        assert sum(isinstance(piece, Arguments) for piece in pieces) > 1


async def test_each_summary_of_a_responses_reply_is_a_paragraph():
    summary = [{"type": "summary_text", "text": text} for text in ("One.", "Two.")]
    item = {"type": "reasoning", "id": "rs_1", "summary": summary}
    stream = [
        {"type": "response.reasoning_summary_text.delta", "summary_index": index, "delta": delta}
        for index, delta in [(0, "On"), (0, "e."), (1, "Two.")]
    ]
    stream.append({"type": "response.completed", "response": {"output": [item]}})
    with ModelServer([events(*stream)]) as server:
        pieces, message = await ask(model_at(server, "openai"))
    assert pieces == [Reasoning("On"), Reasoning("e."), Reasoning("\n\nTwo.")]
    assert message.reasoning == "One.\n\nTwo."


ASKS = {
    "openai": ("gpt-5", '"summary":"auto"', "verified to generate reasoning summaries"),
    "anthropic": ("claude-opus-5", '"display":"summarized"', "thinking.adaptive.display: Extra"),
    "google": ("gemini-3-pro", '"includeThoughts":true', "include_thoughts is only enabled when"),
}


@pytest.mark.parametrize("provider", ASKS)
async def test_a_summary_is_asked_for_only_if_it_is_wanted_and_the_model_reasons(provider):
    reasoner, field, _ = ASKS[provider]
    cases = [
        ("test", "low", True, True),
        (reasoner, None, True, True),
        ("test", "low", False, False),
        ("test", None, True, False),
        ("test", "none", True, False),
    ]
    with ModelServer(lambda _: reply(provider, "Hi")) as server:
        for name, effort, partial, is_asked in cases:
            model = model_at(server, provider, name)
            await ask(model, partial=partial, settings=Settings(reasoning=effort))
            assert (field.encode() in server.payloads[-1]) == is_asked


@pytest.mark.parametrize("provider", ASKS)
async def test_a_refused_summary_is_left_out_and_the_effort_is_kept(provider):
    _, field, refusal = ASKS[provider]
    with ModelServer([error(400, refusal), reply(provider, "Hi")]) as server:
        await ask(model_at(server, provider), settings=Settings(reasoning="low"))
    assert field.encode() not in server.payloads[1]
    assert b'"low"' in server.payloads[1].lower()


async def test_geminis_summaries_are_kept_and_not_sent_back():
    first = events(gemini_chunk([{"text": "Hm.", "thought": True}, {"text": "Hi"}], "STOP"))
    with ModelServer([first, reply("google", "Bye")]) as server:
        model = model_at(server, "google")
        pieces, message = await ask(model)
        await ask(model, message, UserMessage("Bye"))
    assert (pieces, message.reasoning) == ([Reasoning("Hm."), Text("Hi")], "Hm.")
    assert server.requests[1]["contents"][1]["parts"] == [{"text": "Hi"}]


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_wrapped_call_is_shown_only_in_the_tools_own_shape(provider):
    tool = ToolSpec("pick", "", {"anyOf": [{"type": "object", "properties": {"a": {}}}]})
    with ModelServer([reply(provider, calls=[("c1", "pick", {"arguments": {"a": 1}})])]) as server:
        pieces, _ = await ask(model_at(server, provider), tools=[tool])
    assert [(piece.name, json.loads(piece.text)) for piece in pieces] == [("pick", {"a": 1})]


@pytest.mark.parametrize("failure", ["Overloaded", "temperature is not supported"])
async def test_a_dropped_attempt_that_showed_only_arguments_is_reset(failure):
    function = {"name": "add", "arguments": '{"a": 9'}
    fault = {"error": {"message": failure, "code": 503 if failure == "Overloaded" else 400}}
    broken = events(chunk({"tool_calls": [{"index": 0, "id": "c", "function": function}]}), fault)
    with ModelServer([broken, reply("openai-chat", calls=[("c", "add", {"a": 1})])]) as server:
        pieces, message = await ask(model_at(server), settings=Settings(temperature=1))
    assert [type(piece) for piece in pieces] == [Arguments, Reset, Arguments]
    assert_adds_up(pieces, message)


async def test_no_piece_holds_half_of_a_character():
    opening, _ = call_block("c1", "say", "")
    halves = [{"type": "input_json_delta", "partial_json": p} for p in ('{"a":"\ud83d', '\ude00"}')]
    with ModelServer([events(*anthropic_events([(opening, halves)], "tool_use"))]) as server:
        pieces, _ = await ask(model_at(server, "anthropic"))
    assert [piece.text for piece in pieces] == ['{"a":"', '😀"}']


async def test_a_script_shows_its_pieces_only_to_a_partial_request():
    model = ScriptedModel(lambda _: [Reasoning("Let me see."), call("now"), submit([1, 2, 3])])
    pieces, message = await ask(model)
    assert_adds_up(pieces, message)
    assert (len(pieces), message.reasoning) == (7, "Let me see.")
    assert (await ask(model, partial=False))[0] == []


async def test_a_recording_replays_whether_or_not_the_request_is_partial(tmp_path):
    model = ScriptedModel([[Reasoning("Hm."), "Well.", call("add", a=1)]])
    cassette = Cassette(tmp_path / "replies.jsonl", recording=True)
    with cassette.take("one"):
        await ask(resolve_model(model), partial=False)
    cassette.save()
    with Cassette(cassette.path, recording=False).take("one"):
        pieces, message = await ask(resolve_model(model))
        with pytest.raises(ModelError, match="not recorded"):
            await ask(resolve_model(model))
    assert [type(piece) for piece in pieces] == [Reasoning, Text, Arguments]
    assert_adds_up(pieces, message)
    released = (
        b'["scripted/model",{"instructions":"","messages":[{"role":"user","text":"Hello"}],'
        b'"tools":[],"must_call":false,"settings":{}}]'
    )
    assert hashlib.sha256(released).hexdigest()[:24] in cassette.path.read_text()


@pytest.mark.parametrize("data", [None, 3, "text", [1, {"type": "reasoning", "summary": 2}], {}])
def test_native_parts_of_an_unknown_shape_hold_no_reasoning(data):
    assert AssistantMessage(native=Native("mine", data)).reasoning == ""
