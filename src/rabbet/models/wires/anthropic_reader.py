"""Reading replies from Anthropic's Messages API, whose content blocks stream in by index."""

from collections.abc import Iterable
from typing import Any

from rabbet.events import Tokens
from rabbet.models.codec import decode
from rabbet.models.errors import ServerError
from rabbet.models.messages import Citation
from rabbet.models.model import FinishReason
from rabbet.models.wires import citations
from rabbet.models.wires.reader import Json, RawCall, Reader, field_text, read_count
from rabbet.models.wires.wire import Wire

_ENDINGS: dict[str, FinishReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "filtered",
}
_STREAMED_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "compaction_delta": "content",
}

_Pieces = dict[str, list[str]]


class AnthropicReader(Reader):
    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self._blocks: list[tuple[Json, _Pieces]] = []
        self._by_index: dict[Any, tuple[Json, _Pieces]] = {}
        self._has_started = False
        self._is_paused = False

    def event(self, data: bytes) -> str:
        if data == b"[DONE]":
            return ""
        event = decode(data, exact=True)
        match event.get("type"):
            case "content_block_delta":
                return self._add(event.get("index"), event["delta"])
            case "content_block_start":
                return self._open(event.get("index"), event["content_block"])
            case "message_start":
                self._has_started = True
                self.count(event["message"].get("usage"))
            case "message_delta":
                self.count(event.get("usage"))
                if (delta := event.get("delta") or {}).get("stop_reason"):
                    self._stop(delta)
            case "message_stop":
                self.is_done = True
                if self._has_started or self._blocks:
                    self.ending = self.ending or "stop"
            case kind if kind == "error" or event.get("error"):
                raise ServerError(event)
        return ""

    def whole(self, document: Any) -> str:
        if document.get("error"):
            raise ServerError(document)
        self.count(document.get("usage"))
        self._stop(document)
        return "".join([self._open(None, block) for block in document["content"]])

    def _open(self, index: Any, block: Json) -> str:
        self._by_index[index] = block, {}
        self._blocks.append(self._by_index[index])
        if block.get("type") == "text":  # A cited passage is a block of its own, in mid-sentence.
            return self.say(field_text(block.get("text")))
        self.start_paragraph()
        if self.partial and block.get("type") == "thinking":
            self.partial.add_reasoning(field_text(block.get("thinking")), id(block))
        return ""

    def _add(self, index: Any, delta: Json) -> str:
        kind = delta.get("type", "")
        if kind == "citations_delta":
            block = self._by_index[index][0]
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        if (field := _STREAMED_FIELDS.get(kind)) is None:
            return ""
        if index not in self._by_index and field == "text":
            self._open(index, {"type": "text"})
        block, pieces = self._by_index[index]
        if kind == "compaction_delta":
            block |= {name: delta[name] for name in delta.keys() - {"type", field} if delta[name]}
            if delta.get(field) is None:  # No summary was made, which is sent back as null.
                return ""
        piece = field_text(delta.get(field))
        pieces.setdefault(field, []).append(piece)
        if field == "text":
            return self.say(piece)
        if self.partial and field == "thinking":
            self.partial.add_reasoning(piece, id(block))
        elif self.partial and is_call(block):
            calls = [id(each) for each, _ in self._blocks if is_call(each)]
            self.partial.add_arguments(calls.index(id(block)), field_text(block.get("name")), piece)
        return ""

    def _stop(self, fields: Json) -> None:
        reason = fields.get("stop_reason") or ""
        if reason == "schema_enforcement_failed":  # Its calls must not run.
            raise ServerError("the model's calls did not fit their schemas")
        self._is_paused = reason in ("pause_turn", "compaction")
        self.ending = _ENDINGS.get(reason, "stop")
        if self.ending == "filtered":
            details = fields.get("stop_details") or {}
            self.refusal = field_text(details.get("explanation") or details.get("category"))

    def goes_on(self) -> bool:
        # A paused reply with a tool call needs no extra request: it is sent back with the result.
        if not self._is_paused or any(is_call(block) for block, _ in self._blocks):
            return False
        self._is_paused, self._by_index = False, {}
        self.start_next_part()
        return True

    def continued(self, body: Json) -> Json:
        if not self._blocks:
            return body
        so_far = {"role": "assistant", "content": self._finished_blocks()}
        return body | {"messages": [*body["messages"], so_far]}

    def tokens(self) -> Tokens | None:
        if (tokens := _tokens(self.counts)) is None:
            return None
        iterations = self.counts.get("iterations")
        for iteration in iterations if isinstance(iterations, list) else ():
            # The totals leave out the requests that summarised the history.
            if isinstance(iteration, dict) and iteration.get("type") == "compaction":
                tokens += _tokens(iteration) or Tokens()
        return tokens

    def searches(self) -> int:
        return read_count(self.counts, "server_tool_use", "web_search_requests") or 0

    def citations(self, text: str, native: Any) -> Iterable[Citation]:
        return citations.of_anthropic(native, text) if native else ()

    def parts(self) -> tuple[list[RawCall], Any]:
        calls: list[RawCall] = []
        for block, pieces in self._blocks:
            if is_call(block):
                # A streamed block starts with `{}` as a placeholder, which is not its arguments.
                given = None if block.get("input") == {} else block.get("input")
                arguments = "".join(pieces.get("partial_json", ())) or given
                calls.append((block.get("id"), block.get("name"), arguments))
        blocks = [block for block, _ in self._blocks]
        if all(b.get("type") in ("text", "tool_use") and not b.get("citations") for b in blocks):
            return calls, None
        blocks = self._finished_blocks()
        # A search that waits for our calls runs at the next request. One that was cut off never
        # will, and the API refuses a history that has it.
        return calls, blocks if calls else _without_unanswered_searches(blocks)

    def _finished_blocks(self) -> list[Json]:
        """The blocks as they must be sent back. A call's input is filled in when it is sent."""
        blocks = []
        for opened, pieces in self._blocks:
            block = dict(opened)
            for field, texts in pieces.items():
                if field != "partial_json":
                    block[field] = field_text(block.get(field)) + "".join(texts)
                elif any(texts) and not is_call(block):
                    try:
                        block["input"] = decode("".join(texts))
                    except ValueError:
                        break  # Drop a server-side tool call that was cut off before it ran.
            else:
                if block.get("type") != "text" or field_text(block.get("text")).strip():
                    blocks.append(block | {"input": {}} if is_call(block) else block)
        return blocks


def _without_unanswered_searches(blocks: list[Json]) -> list[Json]:
    answered = [block.get("tool_use_id") for block in blocks]
    return [b for b in blocks if b.get("name") != "web_search" or b.get("id") in answered]


def _tokens(counts: Json) -> Tokens | None:
    fresh, completion = read_count(counts, "input_tokens"), read_count(counts, "output_tokens")
    if fresh is None or completion is None:
        return None
    cached = read_count(counts, "cache_read_input_tokens") or 0
    written = read_count(counts, "cache_creation_input_tokens") or 0
    reasoning = read_count(counts, "output_tokens_details", "thinking_tokens") or 0
    return Tokens(fresh + cached + written, completion, cached, written, reasoning)


def is_call(block: Json) -> bool:
    return block.get("type") == "tool_use"
