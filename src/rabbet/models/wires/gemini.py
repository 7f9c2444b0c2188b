"""Writing requests for Google's Gemini API, and reading its replies."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

from msgspec import Raw

from rabbet.events import Tokens
from rabbet.models.codec import decode
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError
from rabbet.models.messages import Citation, Media
from rabbet.models.model import FinishReason, Request, ToolSpec
from rabbet.models.pieces import Pieces
from rabbet.models.search import WebSearch
from rabbet.models.wires import citations
from rabbet.models.wires.history import AssistantTurn, UserTurn, with_calls_restored
from rabbet.models.wires.reader import Json, RawCall, Reader, field_text, read_count
from rabbet.models.wires.schemas import for_gemini, object_root
from rabbet.models.wires.wire import Wire, without_none

FOREIGN_SIGNATURE = b"skip_thought_signature_validator"
"""Gemini requires a signature on a reply's first call. It accepts this on another model's calls."""

_FILTERS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_ENDINGS: dict[str, FinishReason] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    **dict.fromkeys(_FILTERS, "filtered"),
}
"""Any other finish reason is a failure."""


class GeminiWire(Wire):
    lessons = {"no_reasoning_summary": r"include.?thoughts"}

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        super().__init__(endpoint, model)
        resource = model if "/" in model else f"models/{model}"
        self.path = f"/v1beta/{quote(resource)}:streamGenerateContent?alt=sse"

    def fields(self, request: Request) -> Json:
        settings, instructions = request.settings, request.instructions
        thinking = _thinking(settings.reasoning)
        if self.summarises(request):
            thinking = (thinking or {}) | {"includeThoughts": True}
        generation = without_none(
            maxOutputTokens=settings.max_tokens,
            temperature=settings.temperature,
            topP=settings.top_p,
            stopSequences=settings.stop or None,
            thinkingConfig=thinking,
        )
        tools: list[Json] = [{"functionDeclarations": self.tools(request)}] if request.tools else []
        config: Json = {"functionCallingConfig": {"mode": "ANY"}} if self.forces(request) else {}
        if request.web_search:
            options, needed = self._search(request.web_search)
            tools.append({"googleSearch": options})
            config |= needed
        return without_none(
            systemInstruction={"parts": [{"text": instructions}]} if instructions else None,
            contents=self.history(request),
            tools=tools or None,
            toolConfig=config or None,
            generationConfig=generation or None,
        )

    def search_options(self) -> tuple[str, ...]:
        return ()

    def _search(self, search: WebSearch) -> tuple[Json, Json]:
        """The tool's options, and what it needs in `toolConfig`."""
        if "search_without_tools" in self.quirks:
            return {}, {}
        return {}, {"includeServerSideToolInvocations": True}  # Without it, our tools are refused.

    def prompt(self, prompt: UserTurn) -> list[Json]:
        parts: list[Json] = []
        has_ids = prompt.after is not None and _has_ids(prompt.after)
        for call, result in prompt.results:
            response = {"error" if result.is_error else "output": result.text}
            fields = without_none(
                id=call.id if has_ids else None, name=call.name, response=response
            )
            parts.append({"functionResponse": fields})
        # Only Gemini 3 takes media inside a `functionResponse`, while every model takes it after.
        said = [{"text": p} if isinstance(p, str) else _media(p) for p in prompt.attachments]
        said += [*map(_media, prompt.media), *_text(prompt.text)]
        # A content that holds both results and text is refused.
        return [{"role": "user", "parts": each} for each in (parts, said) if each]

    def shows(self, media: Media) -> bool:
        return media.media_type != "image/gif" and super().shows(media)

    def answer(self, answer: AssistantTurn) -> list[Json]:
        has_ids = _has_ids(answer)
        calls: list[Json] = [
            {
                "functionCall": without_none(
                    id=c.id if has_ids else None, name=c.name, args=Raw(c.arguments)
                )
            }
            for c in answer.calls
        ]
        if calls and not answer.native:
            calls[0]["thoughtSignature"] = FOREIGN_SIGNATURE  # Bytes are written as base64.
        # Summaries of thoughts are kept for people. The model needs only their signatures.
        own = [p for p in answer.native or () if "thoughtSignature" in p or not p.get("thought")]
        parts = with_calls_restored(own or _text(answer.text), _is_call, calls)
        return [{"role": "model", "parts": parts}]

    def tool(self, spec: ToolSpec) -> Json:
        schema = for_gemini(object_root(spec.parameters))
        return {"name": spec.name, "description": spec.description, "parametersJsonSchema": schema}

    def reader(self, request: Request) -> GeminiReader:
        return GeminiReader(self)


class GeminiReader(Reader):
    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self._parts: list[Json] = []
        self._calls_shown = 0
        self._has_one_fee = "one_search_fee" in wire.quirks
        self._grounding: Json = {}
        self._server_calls: list[Any] = []
        self._token: Any = None
        self._is_paused = False

    def event(self, data: bytes) -> str:
        return "" if data == b"[DONE]" else self._read_chunk(decode(data, exact=True))

    def whole(self, document: Any) -> str:
        if isinstance(document, list):  # A stream, from a server that ignored `alt=sse`.
            return "".join([self._read_chunk(chunk) for chunk in document])
        text = self._read_chunk(document)
        if document.get("candidates"):
            self.ending = self.ending or "stop"
        return text

    def _read_chunk(self, chunk: Json) -> str:
        if chunk.get("error"):
            raise ServerError(chunk)
        self.count(chunk.get("usageMetadata"))
        if not chunk.get("candidates"):
            if blocked := (chunk.get("promptFeedback") or {}).get("blockReason"):
                self.ending, self.refusal = "filtered", field_text(blocked)
            return ""
        candidate = chunk["candidates"][0]
        if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
            self._finish(reason, candidate)
        parts = (candidate.get("content") or {}).get("parts") or ()
        if self.partial:
            self._show(parts, self.partial)
        if isinstance(grounding := candidate.get("groundingMetadata"), dict):
            self._grounding |= grounding
        self._parts += parts
        text = ""
        for part in parts:
            if "toolCall" in part:
                self._server_calls.append(part["toolCall"])
                self.start_paragraph()
            elif not part.get("thought"):
                text += self.say(field_text(part.get("text")))
        return text

    def _show(self, parts: Sequence[Json], partial: Pieces) -> None:
        for part in parts:
            if part.get("thought"):
                partial.add_reasoning(field_text(part.get("text")))
            if _is_call(part):
                call = part["functionCall"]
                name, arguments = field_text(call.get("name")), field_text(call.get("args", {}))
                partial.add_arguments(self._calls_shown, name, arguments)
                self._calls_shown += 1

    def _finish(self, reason: str, candidate: Json) -> None:
        why = f"{reason}. {field_text(candidate.get('finishMessage'))}".strip()
        if reason not in _ENDINGS:
            raise ServerError(f"the reply ended with {why}")
        self.ending = _ENDINGS[reason]
        if self.ending == "filtered":
            self.refusal = why
        elif reason == "CONTINUATION":
            self._token = candidate.get("continuationToken")
            self._is_paused = bool(self._token)

    def goes_on(self) -> bool:
        if was_paused := self._is_paused:
            self.start_next_part()
        self._is_paused = False
        return was_paused

    def continued(self, body: Json) -> Json:
        return body | without_none(continuationToken=self._token)

    def tokens(self) -> Tokens | None:
        if (prompt := read_count(self.counts, "promptTokenCount")) is None:
            return None
        for_tools, answer, thoughts, cached = (
            read_count(self.counts, f"{name}TokenCount") or 0
            for name in ("toolUsePrompt", "candidates", "thoughts", "cachedContent")
        )
        return Tokens(prompt + for_tools, answer + thoughts, cached, 0, thoughts)

    def searches(self) -> int:
        """Gemini 3 bills each different query. Older models bill a reply that found a page."""
        if self._is_paused:  # They are counted once, over all the parts of the reply.
            return 0
        asked = [self._grounding.get("webSearchQueries")]
        if not asked[0]:  # A reply that ends in a call of ours has no grounding.
            asked = [*map(_queries, self._server_calls)]
        queries = {field_text(q).strip() for each in asked if isinstance(each, list) for q in each}
        if self._has_one_fee:
            return int(bool(queries and self._grounding.get("groundingChunks")))
        return len(queries - {""})

    def citations(self, text: str, native: Any) -> Iterable[Citation]:
        return citations.of_gemini(self._grounding, text) if self._grounding else ()

    def parts(self) -> tuple[list[RawCall], Any]:
        calls: list[RawCall] = []
        native: list[Json] = []
        for is_plain, parts in groupby(self._parts, lambda part: part.keys() <= {"text"}):
            if is_plain:
                native += _text("".join([field_text(part.get("text")) for part in parts]))
                continue
            for part in parts:
                if _is_call(part):
                    call = part["functionCall"]
                    calls.append((call.get("id"), call.get("name"), call.get("args", {})))
                    part = part | {"functionCall": {"id": call.get("id")}}
                native.append(part)
        return calls, None if all(part.keys() == {"text"} for part in native) else native


def _is_call(part: Json) -> bool:
    return part.get("functionCall") is not None


def _queries(call: Any) -> Any:
    is_search = isinstance(call, dict) and call.get("toolType") == "GOOGLE_SEARCH_WEB"
    return call["args"].get("queries") if is_search and isinstance(call.get("args"), dict) else None


def _has_ids(turn: AssistantTurn) -> bool:
    """Whether the calls have ids. Gemini's own may have none, and are then matched by order."""
    return all(part["functionCall"]["id"] for part in turn.native or () if _is_call(part))


def _media(media: Media) -> Json:
    return {"inlineData": {"mimeType": media.media_type, "data": media.data}}


def _text(text: str) -> list[Json]:
    return [{"text": text}] if text else []


def _thinking(reasoning: str | int | None) -> Json | None:
    if reasoning is None:
        return None
    if isinstance(reasoning, int) or reasoning == "none":
        return {"thinkingBudget": 0 if reasoning == "none" else reasoning}
    return {"thinkingLevel": reasoning.upper()}
