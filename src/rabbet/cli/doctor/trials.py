"""Trying each thing that agents need of a model.

An error, or a reply in a broken form, is a failure. A sound reply with the wrong content only shows
that the model is weak.
"""

import re
import struct
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from rabbet.cli.doctor.causes import LASTING, diagnose
from rabbet.cli.doctor.report import Finding
from rabbet.cli.doctor.sender import REASONING_FACTOR, Sender
from rabbet.events import Tokens
from rabbet.models import (
    AssistantMessage,
    Call,
    Media,
    Message,
    ModelError,
    Reply,
    ToolMessage,
    ToolSpec,
    UserMessage,
    redact,
)
from rabbet.tools import ToolError, submit_tool
from rabbet.values import load_json
from rabbet.values.display import brief, counted

MOST_REQUESTS = 11
_REASONING_REQUESTS = 2
_PROMPT_TOKENS = 800
"""A generous guess at one request's prompt. Some providers add hundreds of tokens for tools."""

_STOCK = ToolSpec(
    "stock",
    "Look up how many packs of one item the shop has on its shelves today. The number changes all "
    "the time, so never guess it. To learn about several items, make one call for each of them, "
    "all in the same reply.",
    {
        "type": "object",
        "properties": {"item": {"type": "string", "description": "The item, such as rice."}},
        "required": ["item"],
    },
)
_LEAST_TOOL_TOKENS = 40
"""The description of `_STOCK` alone adds more than this to a prompt, with any tokenizer."""
_IN_STOCK = "731"
_MADE_UP_CALL = AssistantMessage(calls=(Call("madeup001", "stock", '{"item": "tea"}'),))
_CALL_MARKUP = re.compile(r"<tool_call>|\[TOOL_CALLS\]|<function=|<\|python_tag\|>|tool▁call")


@dataclass
class Person:
    name: str
    age: int


def most_tokens(max_tokens: int) -> Tokens:
    """What all the checks use if every reply reaches its limit."""
    replies = MOST_REQUESTS + _REASONING_REQUESTS * (REASONING_FACTOR - 1)
    return Tokens(MOST_REQUESTS * _PROMPT_TOKENS, replies * max_tokens)


class Trials:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._ask = sender.ask
        self._first: Reply | None = None
        self._has_tools = True
        self._typed_turn: list[Message] = []

    async def run(self) -> AsyncIterator[tuple[str, Finding]]:
        checks: list[tuple[str, Callable[[], Awaitable[Finding]], str | None]] = [
            ("text", self._text, None),
            ("usage", self._usage, None),
            ("streaming", self._streaming, None),
            ("tools", self._tools, "tools"),
            ("parallel calls", self._parallel_calls, None),
            ("typed answer", self._typed_answer, None),
            ("second turn", self._second_turn, None),
            ("reasoning", self._reasoning, "reasoning"),
            ("image", self._image, "images"),
        ]
        has_stopped = False
        for name, check, feature in checks:
            try:
                finding = Finding("skipped", "") if has_stopped else await check()
            except ModelError as error:
                finding = diagnose(error, self._sender.model.name, feature)
            if finding.result == "failed" and (name == "text" or finding.cause in LASTING):
                has_stopped = True
            if finding.cause in ("no-tools", "tools-off", "tools-dropped"):
                self._has_tools = False
            yield name, finding

    async def _text(self) -> Finding:
        self._first = reply = (await self._ask([UserMessage("Say hello.")])).reply
        if reply.message.text.strip():
            return Finding("ok", f"it said {_quoted(reply.message.text)}")
        if reply.finish_reason in ("length", "filtered"):
            return _weak(reply, "it wrote no text")
        return Finding("failed", "the reply ended well, and held no text", "server", "empty-reply")

    async def _usage(self) -> Finding:
        assert self._first
        tokens = self._first.usage.tokens
        if self._first.usage.counted and tokens.total:
            return Finding("ok", f"{tokens.prompt} tokens in, {tokens.completion} out")
        detail = "the server counts no tokens, so costs are unknown and budgets cannot be kept"
        return Finding("lacks", detail, "server", "no-usage")

    async def _streaming(self) -> Finding:
        question = UserMessage("Count from 1 to 40.")
        answer = await self._ask([question], instructions="Put commas between numbers.")
        if answer.pieces > 1:
            return Finding("ok", f"the text came in {answer.pieces} pieces")
        if len(answer.reply.message.text.split()) < 2 and len(answer.reply.message.text) < 12:
            return _weak(answer.reply, "it wrote too little to tell")
        detail = "the text came all at once: the server, or a proxy before it, does not stream"
        return Finding("lacks", detail, "server", "no-streaming")

    async def _tools(self) -> Finding:
        question = UserMessage("How many packs of tea are in stock? Use the tool.")
        reply = (await self._ask([question], [_STOCK])).reply
        if not reply.message.calls:
            finding = self._why_no_call(reply)
            if finding.result == "weak":  # The server can still show that it takes a result.
                await self._ask([question, *_with_results(_MADE_UP_CALL)], [_STOCK])
            return finding
        last = (await self._ask([question, *_with_results(reply.message)], [_STOCK])).reply
        if "tea" not in _items(reply):
            return _weak(reply, "a call and its result got through, but the call was wrong")
        if _IN_STOCK not in last.message.text:
            return _weak(last, "a call and its result got through, but it did not use the result")
        return Finding("ok", "it called the tool, and used the result")

    def _why_no_call(self, reply: Reply) -> Finding:
        assert self._first
        if _CALL_MARKUP.search(reply.message.text) and reply.finish_reason == "stop":
            detail = "the model's call came as text: turn on the server's parser of tool calls"
            return Finding("failed", detail, "server", "calls-unparsed")
        before = self._first.usage.tokens.prompt
        if before and 0 < (added := reply.usage.tokens.prompt - before) < _LEAST_TOOL_TOKENS:
            detail = (
                f"the prompt grew by only {counted(added, 'token')}, so the model never saw the "
                "tool: give the server a chat template that has tools"
            )
            return Finding("failed", detail, "server", "tools-dropped")
        return _weak(reply, "the server took the tool, but the model did not call it")

    async def _parallel_calls(self) -> Finding:
        if not self._has_tools:
            return _NEEDS_TOOLS
        question = UserMessage("Look up tea and coffee, with two calls in this one reply.")
        reply = (await self._ask([question], [_STOCK], must_call=True)).reply
        if len(reply.message.calls) < 2:
            return _weak(reply, f"it made {counted(len(reply.message.calls), 'call')}, and not 2")
        await self._ask([question, *_with_results(reply.message)], [_STOCK])
        if not {"tea", "coffee"} <= _items(reply):
            return _weak(reply, "several calls and their results got through, but they were wrong")
        return Finding("ok", "it made both calls at once, and their results were taken")

    async def _typed_answer(self) -> Finding:
        if not self._has_tools:
            return _NEEDS_TOOLS
        return await self._submit("Ada is 36. Submit her name and age.", Person("Ada", 36))

    async def _second_turn(self) -> Finding:
        if self._typed_turn:  # A user's message after a tool's result is what servers refuse most.
            return await self._submit("A year has passed. Submit them again.", Person("Ada", 37))
        assert self._first
        history: list[Message] = [UserMessage("I am Ada. Say hello."), self._first.message]
        reply = (await self._ask([*history, UserMessage("What is my name?")])).reply
        if "ada" in reply.message.text.lower():
            return Finding("ok", "it remembered the first turn")
        return _weak(reply, "the history was taken, but the model did not use it")

    async def _submit(self, text: str, expected: Person) -> Finding:
        collector = submit_tool(Person)
        messages: list[Message] = [*self._typed_turn, UserMessage(text)]
        reply = (await self._ask(messages, [collector.tool.spec], must_call=True)).reply
        if not reply.message.calls:
            return _weak(reply, "it did not call `submit`")
        self._typed_turn = [*messages, *_with_results(reply.message, "Accepted.")]
        try:
            await collector.tool.call(_arguments(reply.message.calls[0].arguments))
        except ToolError:
            return _weak(reply, "its answer did not fit the type")
        submitted = collector.take()
        if submitted and submitted.value == expected:
            return Finding("ok", f"it submitted {expected}")
        return _weak(reply, "its answer fitted the type, but was wrong")

    async def _reasoning(self) -> Finding:
        tools = [_STOCK] if self._has_tools else []
        task = "look up the item with the larger number" if tools else "name the larger number"
        question = UserMessage(f"Tea is 17 * 23 and rice is 19 * 21. Think, then {task}.")
        reply = (await self._ask([question], tools, reasons=True)).reply
        if reply.message.calls:  # Reasoning has to go back with the results, signed and whole.
            await self._ask([question, *_with_results(reply.message)], tools, reasons=True)
        if count := reply.usage.tokens.reasoning:
            return Finding("ok", f"it reasoned for {counted(count, 'token')}")
        if _holds_reasoning(reply):
            return Finding("ok", "its reply held reasoning")
        detail = "the request was answered, but no reasoning was reported"
        return Finding("lacks", detail, "model", "no-reasoning")

    async def _image(self) -> Finding:
        question = UserMessage("What colour is this image? One word.", (_green_square(),))
        reply = (await self._ask([question])).reply
        if "green" in reply.message.text.lower():
            return Finding("ok", "it named the colour of a PNG")
        return _weak(reply, "the image was taken, but the model did not see that it is green")


_NEEDS_TOOLS = Finding("skipped", "it needs tools")


def _weak(reply: Reply, what: str) -> Finding:
    if reply.finish_reason == "length":
        return Finding("weak", f"{what}, and ran out of --max-tokens", "model", "out-of-tokens")
    if reply.finish_reason == "filtered":
        return Finding("weak", f"{what}: it refused, or a filter stopped it", "model", "filtered")
    calls = ", ".join(f"{call.name}({call.arguments})" for call in reply.message.calls)
    detail = f"{what}: {_quoted(calls or reply.message.text)}"
    return Finding("weak", detail, "model", "poor-answer")


def _holds_reasoning(reply: Reply) -> bool:
    """Whether it has reasoning to send back, or took far more tokens than its content explains."""
    message = reply.message
    kept = repr(message.native.data) if message.native else ""
    if re.search(r"'(thinking|redacted_thinking|reasoning\w*|thought_?[sS]ignature)'", kept):
        return True
    content = message.text + "".join(call.arguments for call in message.calls)
    most = len(content.encode()) + 50 * (1 + len(message.calls))  # A call has markup around it.
    return reply.finish_reason != "length" and reply.usage.tokens.completion > most


def _quoted(text: str) -> str:
    return f'"{brief(redact(text), 60)}"'  # A key that was cut short would not be found later.


def _with_results(message: AssistantMessage, result: str = _IN_STOCK) -> list[Message]:
    return [message, *(ToolMessage(call.id, call.name, result) for call in message.calls)]


def _arguments(written: str) -> dict[str, Any]:
    try:
        return value if isinstance(value := load_json(written), dict) else {}
    except ValueError:
        return {}


def _items(reply: Reply) -> set[str]:
    calls = [call for call in reply.message.calls if call.name == _STOCK.name]
    return {str(_arguments(call.arguments).get("item")).lower() for call in calls}


def _green_square(side: int = 64) -> Media:
    def chunk(kind: bytes, data: bytes) -> bytes:
        checksum = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)

    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)  # Eight bits each of R, G and B.
    pixels = zlib.compress((b"\0" + b"\x00\xb0\x00" * side) * side)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    return Media("image/png", b"\x89PNG\r\n\x1a\n" + chunks)
