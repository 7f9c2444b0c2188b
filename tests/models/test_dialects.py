"""Replies as compatible servers really write them."""

import json
import re
from dataclasses import replace

import pytest

from rabbet import Agent, AgentError
from rabbet.events import Tokens
from tests.support.server import ModelServer, bytewise, calls, chunk, events, raw, text
from tests.support.wires import (
    EVENTS,
    PROVIDERS,
    anthropic_events,
    call_block,
    counting_tools,
    gemini_chunk,
    model_at,
    reply,
)

ONE, TWO = '{"a": 1, "b": 2}', '{"a": 3, "b": 4}'
BOTH = [(1, 2), (3, 4)]


def piece(name=None, arguments=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


def streamed(*pieces, finish="tool_calls"):
    return events(*(chunk({"tool_calls": [p]}) for p in pieces), chunk(finish=finish), "[DONE]")


async def converse(*script, provider="openai-chat"):
    tools, ran = counting_tools()
    with ModelServer([*script, reply(provider, "Done.")]) as server:
        model = model_at(server, provider, retries=0)
        return await Agent("a", model=model, tools=tools).prompt("Go."), ran, server.requests


FRAGMENTS = {
    "no index": ([piece("add", ONE, id="x"), piece("add", TWO, id="y")], BOTH),
    "no index or id": ([piece("add", ONE), piece("add", TWO)], BOTH),
    "blank ids": ([piece("add", ONE, id="", index=0), piece("add", TWO, id=" ", index=1)], BOTH),
    "one index": ([piece("add", ONE, id="x", index=0), piece("add", TWO, id="y", index=0)], BOTH),
    "one id": ([piece("add", ONE, id="x", index=0), piece("add", TWO, id="x", index=1)], BOTH),
    "one id and index": ([piece("add", a, id="x", index=0) for a in (ONE, TWO)], BOTH),
    "equal calls": ([piece("add", ONE, id="x"), piece("add", ONE, id="y")], [(1, 2)] * 2),
    "numbers for ids": ([piece("add", ONE, id=1, index="0"), piece("add", TWO, id=2)], BOTH),
    "interleaved by index": (
        [
            piece("add", ONE[:5], id="x", index=3),
            piece("add", TWO[:5], id="y", index=7),
            piece(None, ONE[5:], index=3),
            piece("", TWO[5:], id="", index=7),
        ],
        BOTH,
    ),
    "interleaved by id": (
        [
            piece("add", ONE[:5], id="x"),
            piece("add", TWO[:5], id="y"),
            piece(None, ONE[5:], id="x"),
            piece(None, TWO[5:], id="y"),
        ],
        BOTH,
    ),
    "fragments with nothing": (
        [piece("add", "", id="x"), piece(None, ONE), piece("add", "", id="y"), piece(None, TWO)],
        BOTH,
    ),
    "name on every fragment": (
        [piece("add", part, id="x", index=0) for part in ("", ONE[:5], ONE[5:], "")],
        [(1, 2)],
    ),
    "id on every fragment": (
        [piece("add", ONE[:5], id="x", index=0), piece(None, ONE[5:], id="y", index=0)],
        [(1, 2)],
    ),
    "repeated at the end": ([piece("add", ONE, id="x", index=0)] * 2, [(1, 2)]),
    "name in fragments": ([piece("ad", None, id="x", index=0), piece("d", ONE, index=0)], [(1, 2)]),
    "empty arguments": ([piece("now", "", id="x", index=0)], ["now"]),
    "null arguments": ([piece("now", None), piece("add", ONE)], ["now", (1, 2)]),
    "an object for arguments": ([piece("add", {"a": 1, "b": 2}, id="x")], [(1, 2)]),
    "an empty entry": ([piece("now", "{}", index=0), piece(index=1)], ["now"]),
}


@pytest.mark.parametrize(("pieces", "expected"), FRAGMENTS.values(), ids=FRAGMENTS)
async def test_fragments_make_the_calls_that_were_meant(pieces, expected):
    result, ran, _ = await converse(streamed(*pieces), streamed(*pieces))  # Ids come again, too.
    assert ran == expected * 2 and result.text == "Done."
    assert len(result.steps[0].tool_calls) == len(expected)


@pytest.mark.parametrize("finish", ["stop", None, "", "eos", "length"])
async def test_a_whole_call_runs_whatever_the_finish_reason_says(finish):
    _, ran, _ = await converse(streamed(piece("add", ONE, id="x", index=0), finish=finish))
    assert ran == [(1, 2)]


async def test_a_finish_reason_that_promises_calls_and_has_none_is_a_stop():
    result, _, _ = await converse(text("Hi.", finish="tool_calls"))
    assert (result.text, result.finish_reason) == ("Hi.", "stop")


@pytest.mark.parametrize("arguments", ['{"a": 1, "b"', "[1, 2]", '"text"', "7", [1], ONE + ONE])
async def test_arguments_that_are_no_object_are_refused_and_never_repaired(arguments):
    result, ran, requests = await converse(streamed(piece("add", arguments, id="x")))
    assert ran == [] and result.text == "Done."
    assert requests[1]["messages"][-1]["role"] == "tool"


@pytest.mark.parametrize("provider", ["openai-chat", "anthropic"])
async def test_a_call_cut_off_before_its_arguments_does_not_run(provider):
    blocks = [call_block("x", "now", ""), call_block("y", "now", "")]
    cut = {
        "openai-chat": calls(("now", ""), ("now", ""), finish="length"),
        "anthropic": events(*anthropic_events(blocks, "max_tokens")),
    }
    result, ran, _ = await converse(cut[provider], provider=provider)
    assert ran == ["now"] and len(result.steps[0].tool_calls) == 2


async def test_a_whole_reply_may_hold_equal_calls_without_ids():
    message = {"content": None, "tool_calls": [piece("now", "", id="", index=0)] * 2}
    _, ran, _ = await converse(raw({"choices": [{"message": message}]}))
    assert ran == ["now", "now"]


async def test_an_endpoints_own_odd_ids_go_back_as_they_came():
    _, _, requests = await converse(streamed(piece("now", "{}", id="functions.now:0")))
    assert requests[1]["messages"][-1]["tool_call_id"] == "functions.now:0"


async def test_reasoning_goes_back_in_the_field_that_it_came_in():
    detail = {"type": "reasoning.text", "index": 0}
    first = events(
        chunk({"reasoning_content": "Let ", "reasoning_details": [{**detail, "text": "Let "}]}),
        chunk({"reasoning_content": "me.", "reasoning_details": [{**detail, "text": "me."}]}),
        chunk({"reasoning_details": [{**detail, "signature": "sig"}]}),
        chunk({"tool_calls": [piece("now", "{}", id="x", signature="own")]}, "tool_calls"),
    )
    result, _, requests = await converse(first)
    sent = requests[1]["messages"][1]
    assert sent["reasoning_content"] == "Let me." and sent["tool_calls"][0]["signature"] == "own"
    assert sent["reasoning_details"] == [{**detail, "text": "Let me.", "signature": "sig"}]
    assert result.steps[0].text == ""


async def test_content_may_be_a_list_with_thinking_in_it():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    message = {"content": [thinking, {"type": "text", "text": "Hi."}]}
    result, _, _ = await converse(raw({"choices": [{"message": message}]}))
    assert result.text == "Hi."


@pytest.mark.parametrize(
    ("usages", "expected"),
    [
        ([{"prompt_tokens": 9, "completion_tokens": n} for n in (1, 2, 3)], Tokens(9, 3)),
        ([{"prompt_tokens": n, "completion_tokens": n} for n in (4, 0)], Tokens(4, 4)),
        ([{"prompt_tokens": "9", "completion_tokens": 2.0}], Tokens(9, 2)),
        ([{"prompt_tokens": 9, "total_tokens": 12, "prompt_tokens_details": None}], Tokens(9, 3)),
        ([None, {}, {"prompt_tokens": None}], Tokens()),
    ],
)
async def test_usage_may_be_cumulative_partial_or_absent(usages, expected):
    chunks = [chunk({"content": "a"}, usage=usage) for usage in usages]
    result, _, _ = await converse(events(*chunks, "[DONE]"))
    assert result.tokens == expected


HELLO = json.dumps(chunk({"content": "héllo ☃"}, "stop"), ensure_ascii=False)
FRAMINGS = {
    "CRLF": f"data: {HELLO}\r\n\r\ndata: [DONE]\r\n\r\n",
    "CR": f"data: {HELLO}\r\rdata: [DONE]\r\r",
    "BOM, no space, no last newline": f"\ufeffdata:{HELLO}",
    "comments and pings": f": hi\n\nevent: ping\ndata: ping\n\nid: 1\ndata: {HELLO}\n\ndata:\n\n",
    "data on two lines": "data: {}\n\n".format(HELLO.replace(", ", ",\ndata: ", 1)),
    "no blank lines": f'data: {{"choices": []}}\ndata: {HELLO}\ndata: [DONE]\n',
    "rubbish after the end": f"data: {HELLO}\n\ndata: [DONE]\n\ndata: rubbish\n\n",
    "whole": "\n\n" + HELLO.replace("delta", "message"),
}


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
@pytest.mark.parametrize("body", FRAMINGS.values(), ids=FRAMINGS)
async def test_any_framing_gives_the_same_text(body, content_type):
    for served in (raw(body, 200, content_type), bytewise(raw(body, 200, content_type))):
        assert (await converse(served))[0].text == "héllo ☃"


async def test_a_server_that_stays_connected_after_its_last_event_is_not_waited_for():
    assert (await converse(replace(text("Hi."), ending="hang")))[0].text == "Hi."


async def test_a_surrogate_pair_may_be_split_between_deltas():
    halves = [chunk({"content": half}) for half in ("a\ud83d", "\ude00b", "\udc00")]
    with ModelServer([events(*halves, "[DONE]")]) as server:
        *texts, last = [c async for c in Agent("a", model=model_at(server)).stream("Hi.")]
    assert "".join(c.text for c in texts) == last.result.text == "a😀b\ufffd"


FAILURE = {"message": "It broke."}
INSIDE_A_200 = [
    ("openai-chat", raw({"error": FAILURE})),
    ("openai-chat", raw({"error": "It broke."})),
    ("openai-chat", raw({"object": "error", **FAILURE})),
    ("openai-chat", raw([{"error": FAILURE}])),
    ("openai-chat", events({"choices": [{"finish_reason": "error", "error": FAILURE}]})),
    ("openai-chat", raw(f"event: error\ndata: {json.dumps(FAILURE)}\n\n")),
    ("anthropic", raw("event: error\ndata: It broke.\n\n")),
    ("openai", events({"type": "error", "code": None, **FAILURE})),
    ("openai", events({"type": "response.failed", "response": {"error": FAILURE}})),
    ("anthropic", events({"type": "error", "error": {"type": "overloaded_error", **FAILURE}})),
    ("google", events({"error": {"code": 503, **FAILURE}})),
    ("google", events(gemini_chunk([], "MALFORMED_FUNCTION_CALL", finishMessage="It broke."))),
]


@pytest.mark.parametrize(("provider", "served"), INSIDE_A_200)
async def test_an_error_inside_a_200_is_an_error(provider, served):
    with pytest.raises(AgentError, match="It broke"):
        await converse(served, provider=provider)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    "served", [raw(""), raw({}), raw("<html>", 200, "text/html"), events("[DONE]"), events([])]
)
async def test_a_200_with_no_reply_in_it_is_no_empty_success(provider, served):
    with pytest.raises(AgentError, match=r"the reply|the server"):
        await converse(served, provider=provider)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_stream_that_ends_early_runs_no_tool(provider):
    whole = reply(provider, "Hm.", [("x", "now", {})])
    cut = replace(whole, pieces=whole.pieces[: -1 if provider in ("openai", "google") else -2])
    with pytest.raises(AgentError, match="stopped before its end") as failure:
        await converse(cut, provider=provider)
    assert not failure.value.steps


async def test_calls_that_claude_could_not_fit_to_their_schema_do_not_run():
    served = events(*anthropic_events([call_block("x", "now", "{}")], "schema_enforcement_failed"))
    with pytest.raises(AgentError, match="did not fit"):
        await converse(served, provider="anthropic")


@pytest.mark.parametrize(
    ("provider", "served"),
    [
        ("openai-chat", events(chunk({"refusal": "No."}), chunk(finish="stop"))),
        ("anthropic", events(*anthropic_events([], "refusal"))),
        ("google", events({"promptFeedback": {"blockReason": "SAFETY"}})),
        ("openai", raw({"output": [{"type": "message", "content": [{"type": "refusal"}]}]})),
    ],
)
async def test_a_filtered_reply_says_so(provider, served):
    assert (await converse(served, provider=provider))[0].finish_reason == "filtered"


def named(provider, spoil=json.dumps):
    """A reply with the `event:` lines that the vendors send."""
    lines = [
        f"event: {e['type']}\ndata: {spoil(e)}\n\n" for e in EVENTS[provider]("Hi.", (), False)
    ]
    return raw("event: ping\ndata: ping\n\n" + "".join(lines), content_type="text/event-stream")


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize("rubbish", ["rubbish", "{oops", "7"])
async def test_a_named_event_that_is_not_json_loses_no_text_in_silence(provider, rubbish):
    assert (await converse(named(provider), provider=provider))[0].text == "Hi."
    spoilt = named(
        provider, lambda e: rubbish if "text" in str(e.get("delta")) + e["type"] else json.dumps(e)
    )
    with pytest.raises(AgentError, match="not in this API's format"):
        await converse(spoilt, provider=provider)


def responses_call(written, added, middle, done):
    """A call's events, each naming it as given: by `id` and `output_index`. None leaves it out."""
    item = {"type": "function_call", "name": "add", "call_id": written[6]}
    if added is not None:
        yield {"type": "response.output_item.added", **added, "item": item | added}
    kind, field = ("delta", "delta") if "whole" not in middle else ("done", "arguments")
    names = middle | {"item_id": middle.get("id")}
    yield {"type": f"response.function_call_arguments.{kind}", **names, field: written}
    if done is not None:
        finished = item | done | {"arguments": written}
        yield {"type": "response.output_item.done", **done, "item": finished}


NAMINGS = {
    "a new id in each event": lambda n: [{"id": f"{e}{n}", "output_index": n} for e in "abc"],
    "an id only at the end": lambda n: [{}, {}, {"id": f"a{n}"}],
    "one id for all": lambda n: [{"id": "a", "output_index": n}] * 2 + [None],
    "one index for all": lambda n: [{"id": f"a{n}", "output_index": 0}] * 2 + [None],
    "no names and no end": lambda n: [{}, {}, None],
    "arguments only when done": lambda n: [{"id": f"a{n}"}, {"id": f"a{n}", "whole": 1}, None],
    "only the end": lambda n: [None, {}, {}],
}


@pytest.mark.parametrize("naming", NAMINGS.values(), ids=NAMINGS)
async def test_a_responses_call_runs_once_however_its_events_name_it(naming):
    served = events(
        *responses_call(ONE, *naming(0)),
        *responses_call(TWO, *naming(1)),
        {"type": "response.completed", "response": {"output": []}},
    )
    result, ran, _ = await converse(served, provider="openai")
    assert ran == BOTH and len(result.steps[0].tool_calls) == 2


async def test_a_closing_event_is_believed_for_what_it_holds():
    message = {"type": "message", "content": [{"type": "output_text", "text": "Hal"}]}
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    served = events(
        {"type": "response.output_text.delta", "delta": ""},
        {"type": "response.completed", "response": {"output": [message], **cut}},
    )
    result, _, _ = await converse(served, provider="openai")
    assert (result.text, result.finish_reason) == ("Hal", "length")


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("name", ["9 lives", "-", "é" * 99, ""])
async def test_a_made_up_tools_name_goes_back_as_every_server_takes_it(provider, name):
    _, _, requests = await converse(reply(provider, calls=[("x", name, {})]), provider=provider)
    sent = set(re.findall(r'"name": "(.*?)"', json.dumps(requests[1]))) - {"add", "now"}
    assert len(sent) == 1 and re.fullmatch(r"[A-Za-z_][\w-]{0,63}", sent.pop(), re.ASCII)
