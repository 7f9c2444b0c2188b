"""Reading replies from the Chat Completions API, with the variations of compatible servers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from rabbet.events import Tokens
from rabbet.models.codec import decode, read_float
from rabbet.models.errors import ServerError
from rabbet.models.messages import Citation
from rabbet.models.model import FinishReason, ModelError, ToolSpec
from rabbet.models.reasoning import chat_reasoning, objects_in
from rabbet.models.wires import citations
from rabbet.models.wires.chat_calls import CallAssembler
from rabbet.models.wires.reader import Json, RawCall, Reader, field_text, read_count
from rabbet.models.wires.wire import Wire

_FINISHED = """stop stopped stop_sequence stop_word stop_token eos eos_token eot end end_turn
    end_of_turn end_of_text complete completed done finish finished normal success
    tool_calls tool_call tool_use function_call"""
_CUT = """length max_tokens max_output_tokens max_length model_length token_limit
    model_context_window_exceeded"""
_FILTERED = """content_filter content_filtered refusal sensitive safety recitation blocklist spii
    prohibited_content image_safety language guardrail_intervened error_toxic"""
_ENDINGS: dict[str, FinishReason] = {
    **dict.fromkeys(_FINISHED.split(), "stop"),
    **dict.fromkeys(_CUT.split(), "length"),
    **dict.fromkeys(_FILTERED.split(), "filtered"),
}
"""Any other finish reason is a failure, since the reply may be only a part of the answer."""
_NOT_ENDED = ("", "null", "none")
_STREAMED_FIELDS = ("reasoning_content", "reasoning")
_OPAQUE_FIELDS = ("extra_content", "thought_signature")
_DETAIL_TEXTS = ("text", "summary")


class _Choice(Struct, gc=False):
    delta: Json | None = None
    message: Json | None = None
    finish_reason: Any = None
    error: Any = None
    usage: Any = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None
    x_groq: Any = None
    error: Any = None
    message: Any = None


_decode_chunk = msgspec.json.Decoder(_Chunk, float_hook=read_float).decode


class ChatReader(Reader):
    def __init__(
        self, wire: Wire, tools: Sequence[ToolSpec], always_searches: bool = False
    ) -> None:
        super().__init__(wire)
        self._calls = CallAssembler(tools)
        self._has_choice = False
        self._has_delta = False
        self._is_refusal = False
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[list[Json]] = []
        self._opaque: Json = {}
        self._sources: list[Json] = []
        self._searches = int(always_searches)

    def event(self, data: bytes) -> str:
        if data == b"[DONE]":
            self.is_done = True
            self._end()
            return ""
        try:
            chunk = _decode_chunk(data)
        except ValueError:
            chunk = msgspec.convert(decode(data, exact=True), _Chunk)
        return self._read_chunk(chunk, data)

    def whole(self, document: Any) -> str:
        if isinstance(document, list):
            raise ServerError(document)  # Gemini's endpoint wraps an error in a list.
        text = self._read_chunk(msgspec.convert(document, _Chunk), document)
        if not self._has_choice:
            raise ModelError("the reply holds no message", "transient")
        self._end()
        return text

    def _end(self) -> None:
        """Mark the reply as complete, even if the server gave no finish reason."""
        if self._has_choice:
            self.ending = "filtered" if self._is_refusal else self.ending or "stop"

    def _read_chunk(self, chunk: _Chunk, source: Any) -> str:
        if chunk.usage or chunk.x_groq:
            self._add_usage_and_cost(chunk.usage or chunk.x_groq.get("usage"))
        if chunk.error and _is_token_limit(chunk.error) and (self._has_choice or chunk.choices):
            self.ending = "length"
        elif chunk.error or (chunk.message and not chunk.choices):  # Mistral sends a bare message.
            raise ServerError(decode(source) if isinstance(source, bytes) else source)
        if not chunk.choices:
            return ""
        choice, text = chunk.choices[0], ""
        self._has_choice = True
        if delta := choice.delta:
            self._has_delta = True
            content = delta.get("content")
            if len(delta) > 1 or not isinstance(content, str):
                content = self._unpack(delta)
            text = self.say(content)
        elif choice.message and not self._has_delta:  # After deltas, it only repeats them.
            text = self.say(self._unpack(choice.message, is_whole=True))
        if choice.finish_reason or choice.error or choice.usage:
            self._finish(choice)
        return text

    def _finish(self, choice: _Choice) -> None:
        self._add_usage_and_cost(choice.usage)
        reason = field_text(choice.finish_reason or "").lower()
        if _is_token_limit(choice.error) or (reason == "error" and self.ending == "length"):
            reason = "length"
        elif choice.error or not (reason in _ENDINGS or reason in _NOT_ENDED):
            raise ServerError(choice.error or f"the reply ended with {reason!r}")
        if reason in _ENDINGS and self.ending in (None, "stop"):
            self.ending = "filtered" if self._is_refusal else _ENDINGS[reason]

    def _unpack(self, delta: Json, *, is_whole: bool = False) -> str:
        text = ""
        for field, value in delta.items():
            if not value:
                continue
            if field == "content":
                text += self._content(value)
            elif field == "tool_calls":
                self._calls.add(value if isinstance(value, list) else [value], is_whole=is_whole)
            elif field == "function_call" and not delta.get("tool_calls"):
                self._calls.add([{"index": 0, "function": value}], is_whole=is_whole)
            elif field == "refusal":
                self._is_refusal = True
                text += field_text(value)
            elif field in _STREAMED_FIELDS:
                self._reasoning.setdefault(field, []).append(field_text(value))
            elif field == "reasoning_details":
                self._add_details(value)
            elif field in _OPAQUE_FIELDS:
                self._opaque[field] = value
            elif field == "annotations":
                self._sources += objects_in(
                    [each.get("url_citation") for each in objects_in(value)]
                )
            elif field == "executed_tools":
                self._add_searches(objects_in(value))
        if self.partial:
            self.partial.add_reasoning(chat_reasoning(delta))
            self._calls.show(self.partial)
        return text

    def _content(self, content: Any) -> str:
        if not isinstance(content, list):
            return field_text(content)
        texts = []
        for part in content:
            if isinstance(part, str):
                texts.append(part)
            elif part.get("type") == "thinking":
                thought = self._content(part.get("thinking"))
                self._reasoning.setdefault("thinking", []).append(thought)
                if self.partial:
                    self.partial.add_reasoning(thought)
            elif part.get("type", "text") in ("text", "output_text"):
                texts.append(field_text(part.get("text")))
        return "".join(texts)

    def _add_searches(self, tools: list[Json]) -> None:
        """Groq lists what each search found, and does not say which pages the reply used."""
        for tool in tools:
            found = tool.get("search_results")
            if tool.get("type") == "search" and isinstance(found, dict) and found.get("results"):
                self._searches += 1
                self._sources += objects_in(found["results"])

    def _add_details(self, fragments: list[Json]) -> None:
        """OpenRouter streams each block of reasoning in fragments, and wants the blocks back."""
        for fragment in fragments:
            kind = fragment.get("type"), fragment.get("index")
            last = self._details[-1][-1] if self._details else {}
            is_open = last and not last.get("signature") and "data" not in fragment
            if is_open and kind == (last.get("type"), last.get("index")):
                self._details[-1].append(fragment)
            else:
                self._details.append([fragment])

    def _add_usage_and_cost(self, usage: Any) -> None:
        self.count(usage)
        if isinstance(cost := self.counts.get("cost"), int | float) and cost >= 0:
            self.billed = float(cost)
            if self.counts.get("is_byok"):  # Then `cost` is only the router's fee.
                upstream = (self.counts.get("cost_details") or {}).get("upstream_inference_cost")
                self.billed = None if upstream is None else self.billed + upstream

    def tokens(self) -> Tokens | None:
        counts = self.counts
        prompt, total = read_count(counts, "prompt_tokens"), read_count(counts, "total_tokens")
        completion = read_count(counts, "completion_tokens")
        if prompt is None and total is not None and completion is not None:
            prompt = max(total - completion, 0)
        if prompt is None or (completion is None and total is None):
            return None
        # xAI and Gemini's endpoint leave reasoning out of `completion_tokens`.
        output = max(completion or 0, (total or 0) - prompt)
        cached = (
            read_count(counts, "prompt_tokens_details", "cached_tokens")
            or read_count(counts, "prompt_cache_hit_tokens")
            or read_count(counts, "num_cached_tokens")
        )
        written = read_count(counts, "prompt_tokens_details", "cache_write_tokens")
        reasoning = read_count(counts, "completion_tokens_details", "reasoning_tokens")
        unlisted = 0 if completion is None else output - completion
        return Tokens(prompt, output, cached or 0, written or 0, reasoning or unlisted)

    def searches(self) -> int:
        counted = read_count(self.counts, "server_tool_use_details", "web_search_requests")
        return counted or self._searches

    def citations(self, text: str, native: Any) -> Iterable[Citation]:
        return citations.of_chat(self._sources, text)

    def parts(self) -> tuple[list[RawCall], Any]:
        calls = self._calls.finished()
        message = {field: "".join(pieces) for field, pieces in self._reasoning.items()}
        native: Json = {"thinking": message.pop("thinking")} if "thinking" in message else {}
        if self._details:
            native["message"] = {"reasoning_details": [*map(_joined, self._details)]}
        if message or self._opaque:
            native["message"] = message | self._opaque | native.get("message", {})
        if any(call.opaque for call in calls):
            native["calls"] = [call.opaque for call in calls]
        return [(call.id, call.name, call.arguments) for call in calls], native or None


def _is_token_limit(error: Any) -> bool:
    """OpenRouter follows a reply that used up `max_tokens` with this error."""
    return isinstance(error, dict) and error.get("message") == "Token limit reached"


def _joined(fragments: list[Json]) -> Json:
    block = dict(fragments[0])
    for fragment in fragments[1:]:
        block |= {field: value for field, value in fragment.items() if value}
    for field in _DETAIL_TEXTS:
        if block.get(field):
            block[field] = "".join(fragment.get(field) or "" for fragment in fragments)
    return block
