import json
import random
import re
from dataclasses import dataclass

import pytest

import rabbet
from rabbet import Agent, Context, Media, OutcomeUnknown, Runtime, ScriptedModel, tool, workflow
from rabbet.middleware import Redact
from rabbet.models import (
    Arguments,
    AssistantMessage,
    Call,
    ModelError,
    Native,
    Reasoning,
    Reply,
    Request,
    Reset,
    Text,
    Usage,
    UserMessage,
    call,
    submit,
)
from tests.support import server
from tests.support.stored import stored_bytes

CARD = "4111 1111 1111 1111"
READY = ("card", "email", "iban", "phone", "ssn")
USAGE = Usage("scripted", "model")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        *[
            (f"pay {CARD.replace(' ', gap)}.", "pay [card].")
            for gap in ("", " ", "-", " - ", ".", "  ", "\n", "\r\n", "\u00a0", "\u2013", "/", ", ")
        ],
        (" ".join("4111111111111111"), "[card]"),
        ("4111.1111 1111-1111", "[card]"),
        ("3782 822463 10005 or 4222222222222", "[card] or [card]"),
        ("2223003122003222,6011111111111117", "[card],[card]"),
        ("".join(chr(0xFF10 + int(digit)) for digit in "4111111111111111"), "[card]"),
        (f"order 17 {CARD} 12/27", "order 17 [card] 12/27"),
        ("card5555555555554444x", "card[card]x"),
        ("'o'neil+x@mail.example.co.uk', zoë@bücher.de.", "'[email]', [email]."),
        ("请写给ada@example.com谢谢", "请写给[email]谢谢"),
        ("to GB82 WEST 1234 5698 7654 32 by noon", "to [iban] by noon"),
        ("de89370400440532013000", "[iban]"),
        ("+44 20 7946 0958 or (415) 555-0132", "[phone] or [phone]"),
        ("078-05-1120", "[ssn]"),
    ],
)
def test_ready_patterns_find(text, wanted):
    assert Redact(*READY).text(text) == wanted


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112",
        "2026-12-31 00:14:26 and 1767139200004",
        "0.4111111111111111",
        "41.11 11.11 11.11 11.11",
        "4, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1",
        "react@18.2.0 and @ada",
        "GB83 WEST 1234 5698 7654 32",
    ],
)
def test_ready_patterns_leave(text):
    assert Redact(*READY).text(text) == text


def test_matches_that_overlap_leave_nothing_between():
    assert Redact(re.compile("abc"), re.compile("bcde"), label="#").text("xabcdey") == "x#y"


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ((), "needs a pattern"),
        ((r"\d+",), r"use one of card, .*re\.compile"),
        ((["card"],), "cannot be list"),
        ((re.compile(b"x"),), "for text"),
    ],
)
def test_bad_patterns_are_refused(patterns, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Redact(*patterns)


async def through(redact, deltas, message):
    async def proceed(request):
        for delta in deltas:
            yield delta
        yield Reply(message, USAGE, "stop")

    *pieces, reply = [each async for each in redact.wrap_model(Request("", []), None, proceed)]
    return pieces, reply.message


def joined(pieces, kind):
    return "".join(piece.text for piece in pieces if isinstance(piece, kind))


def cut(text, rng):
    cuts = sorted(rng.sample(range(len(text) + 1), rng.randint(0, len(text))))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


async def test_any_chunking_gives_what_the_whole_text_does():
    rng, redact = random.Random(1), Redact(*READY, re.compile(r"(?<=pin: )\S+"))
    secrets = [CARD, "4111\n1111\n1111\n1111", "zoë@example.com", "DE89370400440532013000"]
    words = [*secrets, "pin: ", " ", " ", "17", "-", "a", '"', "\\", "😀", "078-05-1120"]
    for _ in range(60):
        text, thought, note = ("".join(rng.choices(words, k=6)) for _ in range(3))
        data = {"note": note, "list": [4111111111111111, 1.5, None, {CARD: True}]}
        written = json.dumps(data, ensure_ascii=rng.random() < 0.5)
        deltas = [*map(Reasoning, cut(thought, rng)), *map(Text, cut(text, rng))]
        deltas += [Arguments(0, "save", piece) for piece in cut(written, rng)]
        native = Native("there", {"thinking": thought})
        message = AssistantMessage(text, (Call("1", "save", written),), native)
        pieces, clean = await through(redact, deltas, message)
        assert joined(pieces, Text) == clean.text == redact.text(text)
        assert joined(pieces, Reasoning) == clean.reasoning == redact.text(thought)
        wanted = {"note": redact.text(note), "list": ["[card]", 1.5, None, {"[card]": True}]}
        assert json.loads(joined(pieces, Arguments)) == wanted
        assert json.loads(clean.calls[0].arguments) == wanted


def some_regex(rng, depth=3):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([*"ab .", "[^a]", r"\s", r"\b", r"\B", "^", "$", r"\Z", "A"])
    forms = ["{}{}"] * 6 + ["(?:{}|{})", "(?={}){}", "{}(?!{})", "(?>{}){}", "(?i:{}){}"]
    forms += ["(?<=ab){}", "(?<!a ){}", "(?<=a(?={})){}", r"({})\1", "(?m:{})", "(?s:{})"]
    forms += [f"(?:{{}}){each}" for each in ("*", "+", "?", "+?", "{{2}}", "{{1,3}}", "{{2,}}")]
    return rng.choice(forms).format(some_regex(rng, depth - 1), some_regex(rng, depth - 1))


async def test_any_chunking_gives_the_same_for_any_regex():
    rng, changed = random.Random(2), 0
    for _ in range(500):
        try:
            redact = Redact(regex := re.compile(some_regex(rng)))
        except re.error:
            continue
        for _ in range(4):
            text = "".join(rng.choices("aab b\nc", k=14))
            pieces, _ = await through(redact, map(Text, cut(text, rng)), AssistantMessage(text))
            wanted = regex.sub(lambda match: match[0] and "[redacted]", text)
            assert joined(pieces, Text) == wanted, (regex, text)
            changed += wanted != text
    assert changed > 500


@pytest.mark.parametrize("unit", ["a", "4 ", "a.", "a@", "ab12 ", "\\", "+1"])
async def test_long_text_that_nearly_matches_gets_through(unit):
    """If the time grew with the square of the length, this would dwarf the other tests."""
    text = unit * (8_000 // len(unit))
    redact = Redact(*READY)
    pieces, clean = await through(redact, map(Text, text), AssistantMessage(text))
    assert joined(pieces, Text) == clean.text


async def test_text_streams_and_only_a_possible_match_waits():
    model = ScriptedModel([f"Your card {CARD} is now saved."])
    chunks = [c async for c in Agent("a", model=model, middleware=[Redact("card")]).stream("Hi")]
    texts = [chunk.text for chunk in chunks if chunk.kind == "text"]
    assert texts == ["Your ", "card ", "[card] is ", "now ", "saved."]


async def test_a_reset_drops_what_was_held():
    deltas = [Text("It is 4111 1111"), Reset(f"lost {CARD}"), Text("No.")]
    pieces, _ = await through(Redact("card"), deltas, AssistantMessage("No."))
    assert pieces == [Text("It is "), Reset("lost [card]"), Text("No.")]


async def test_native_parts_are_kept_unless_they_have_a_match():
    redact = Redact("card", re.compile(r"\w{32}"))
    clean = Native("there", [{"type": "thinking", "thinking": "Hm.", "signature": "s" * 40}])
    message = AssistantMessage("Yes.", (Call("1", "f", '{"a":  "\\u00e9"}'),), clean)
    assert (await through(redact, [], message))[1] == message
    search = Native("there", [{"type": "server_tool_use", "input": {"query": CARD}}])
    assert (await through(redact, [], AssistantMessage("Yes.", (), search)))[1].native is None


@pytest.mark.parametrize(
    "written",
    [f'{{"a": "{CARD}', f"{{'a': '{CARD}'}}", f'{{"a": "{CARD}", "a": 1}}', CARD.replace(" ", ",")],
)
async def test_arguments_that_are_not_sound_json_are_redacted(written):
    _, clean = await through(Redact("card"), [], AssistantMessage("", (Call("1", "f", written),)))
    assert "[card]" in clean.calls[0].arguments and "1111" not in clean.calls[0].arguments


@dataclass
class Answer:
    said: str


def look_up(note: str, context: Context) -> dict:
    context.progress(f"reading {CARD}")
    return {"note": note, CARD: [4111111111111111, Answer(CARD)], "5555555555554444": 1}


def charge() -> str:
    raise ValueError(f"{CARD} was declined")


def leaky_agent(serve):
    thinking = [server.chunk({"reasoning_content": piece}) for piece in ("So 4111 11", CARD[7:])]
    first = server.calls(("look_up", {"note": CARD}), ("charge", {}), text=f"I see {CARD} here.")
    first.pieces[1:1] = server.events(*thinking).pieces
    model = serve([first, server.submit({"said": f"It is {CARD}"})])
    return model, Agent("a", tools=[look_up, charge], output=Answer, middleware=[Redact("card")])


def has_card(value):
    return bool(re.search("4111 11|4111111111|5555555555", repr(value)))


@pytest.mark.parametrize("way", ["stream", "run", "workflow"])
async def test_a_match_reaches_no_model_reader_observer_or_file(way, serve):
    (model, agent), events, chunks = leaky_agent(serve), [], []
    rabbet.observers.subscribe(events.append)

    @workflow
    async def chat(topic: str) -> Answer:
        return (await agent.prompt(f"{topic} {CARD}", conversation="c")).output

    if way == "stream":
        recorder = rabbet.record()
        try:
            chunks = [c async for c in agent.stream(f"Use {CARD}", partial=True, conversation="c")]
        finally:
            recorder.close()
        output = chunks[-1].result.output
        assert chunks[-1].result.messages[1].reasoning == "So [card]"
        assert {"reasoning", "progress", "partial"} < {chunk.kind for chunk in chunks}
    elif way == "run":
        async with Runtime([agent]) as runtime:
            handle = await runtime.start(agent, f"Use {CARD}", conversation="c")
            chunks = [chunk async for chunk in handle.stream(partial=True)]
            output = (await handle.result()).output
    else:
        output = (await chat.run("Use")).output
    assert output == Answer("It is [card]")
    results = [each["content"] for each in model.requests[1]["messages"] if each["role"] == "tool"]
    assert json.loads(results[0]) == {
        "note": "[card]",
        "[card]": ["[card]", {"said": "[card]"}],
        "[card] 3": 1,
    }
    assert results[1] == "ValueError: [card] was declined"
    assert b"Use [card]" in stored_bytes() and "Use [card]" in repr(events)
    assert not any(map(has_card, (chunks, events, model.payloads, stored_bytes())))


async def test_an_approval_shows_and_stores_the_label():
    @tool(needs_approval=True)
    def save(number: str) -> str:
        return f"Saved {number} over {CARD}"

    model = ScriptedModel([call("save", number=CARD), lambda request: request.messages[-1].text])
    agent = Agent("a", model=model, tools=[save], middleware=[Redact("card")])
    run = await agent.run(CARD, ask="park")
    assert run.waiting[0].args == {"number": "[card]"}
    assert (await rabbet.answer(run.id, True, program=agent)).output == "Saved [card] over [card]"
    assert not has_card(stored_bytes())


async def test_a_call_in_doubt_stays_in_doubt():
    def pay() -> str:
        raise OutcomeUnknown(f"no word on {CARD}")

    agent = Agent("a", model=ScriptedModel([call("pay")]), tools=[pay], middleware=[Redact("card")])
    assert (await agent.run("Pay", ask="park")).status == "waiting"
    assert not has_card(stored_bytes())


async def test_a_providers_error_is_redacted():
    model = ScriptedModel([ModelError(f"cannot read {CARD}")])
    run = await Agent("a", model=model, middleware=[Redact("card")]).run("Hi")
    assert (run.error.kind, run.error.message) == ("provider", "cannot read [card]")
    assert not has_card(stored_bytes())


async def test_history_is_redacted_and_a_results_image_is_kept():
    image = Media("image/png", b"\x89PNG....")

    def scan() -> list:
        return [CARD, image]

    model = ScriptedModel([call("scan"), submit({"said": "Done"})])
    agent = Agent("a", model=model, tools=[scan], output=Answer, middleware=[Redact("card")])
    await agent.prompt("Go on", history=[UserMessage(CARD), AssistantMessage(f"Got {CARD}")])
    sent = model.requests[-1].messages
    assert [message.text for message in sent[:2]] == ["[card]", "Got [card]"]
    assert sent[-1].media == (image,) and not has_card(sent)
