"""Writing requests for OpenAI's Responses API, and reading its replies.

Nothing is stored on the server, so the model's encrypted reasoning is sent back with the history.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from rabbet.events import Tokens
from rabbet.models.codec import decode
from rabbet.models.errors import ServerError
from rabbet.models.messages import Citation, Media, ToolMessage
from rabbet.models.model import FinishReason, Request, ToolSpec
from rabbet.models.search import WebSearch
from rabbet.models.wires import citations
from rabbet.models.wires.history import AssistantTurn, UserTurn, with_calls_restored
from rabbet.models.wires.reader import Json, RawCall, Reader, field_text, read_count
from rabbet.models.wires.schemas import object_root
from rabbet.models.wires.settings import effort
from rabbet.models.wires.wire import (
    SEARCH_LIMITS,
    Wire,
    data_url,
    is_image,
    user_location,
    without_none,
)

_INCOMPLETE: dict[str, FinishReason] = {"max_output_tokens": "length", "content_filter": "filtered"}


class ResponsesWire(Wire):
    path = "/responses"
    api = "responses"
    unsent = ("stop",)
    has_budgets = False
    deployment = ""
    """The name to send in place of the model's, if an older Azure address held it."""
    lessons = {
        "no_encrypted_reasoning": r"encrypted.content.{0,40}not supported",
        "no_reasoning_summary": r"reasoning.summar",
        "no_images": r"image inputs?\b.{0,20}not supported|not support image|at most 0 image",
        "no_pdfs": r"file inputs?\b.{0,20}not supported|not support (file|pdf)",
    }

    def fields(self, request: Request) -> Json:
        settings, search = request.settings, request.web_search
        encrypts = "no_encrypted_reasoning" not in self.quirks
        summary = "auto" if self.summarises(request) else None
        return without_none(
            model=self.deployment or self.model,
            instructions=request.instructions or None,
            input=self.history(request),
            stream=True,
            store=False,
            include=["reasoning.encrypted_content"] if encrypts else None,
            tools=self.tools(request) + ([_search_tool(search)] if search else []) or None,
            max_tool_calls=search and search.max_uses,  # It counts only the built-in tools.
            tool_choice="required" if self.forces(request) else None,
            max_output_tokens=settings.max_tokens,
            temperature=settings.temperature,
            top_p=settings.top_p,
            reasoning=without_none(effort=effort(settings.reasoning), summary=summary) or None,
        )

    def search_options(self) -> tuple[str, ...]:
        return (*SEARCH_LIMITS, "location")

    def prompt(self, prompt: UserTurn) -> list[Json]:
        items: list[Json] = [
            {"type": "function_call_output", "call_id": call.id, "output": _output(result)}
            for call, result in prompt.results
        ]
        if prompt.media:
            text = [{"type": "input_text", "text": prompt.text}] if prompt.text else []
            items.append({"role": "user", "content": [*text, *map(_media, prompt.media)]})
        elif prompt.text:
            items.append({"role": "user", "content": prompt.text})
        return items

    def answer(self, answer: AssistantTurn) -> list[Json]:
        calls = [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
            for c in answer.calls
        ]
        if not answer.native:
            text = {"type": "message", "role": "assistant", "content": answer.text}
            return [text, *calls] if answer.text else calls
        items = with_calls_restored(answer.native, _is_call, calls)
        # The API refuses a reasoning item that no message or call follows.
        while items and items[-1].get("type") == "reasoning":
            items.pop()
        return items

    def tool(self, spec: ToolSpec) -> Json:
        return {
            "type": "function",
            "name": spec.name,
            "description": spec.description,
            "parameters": object_root(spec.parameters),
            "strict": False,  # By default the API tries strict mode, which requires every field.
        }

    def reader(self, request: Request) -> ResponsesReader:
        return ResponsesReader(self)


class _OpenCall(Struct, eq=False):
    item: Json
    names: set[tuple[str, str]]
    pieces: list[str]
    position: int


class ResponsesReader(Reader):
    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self._items: list[Json] = []
        self._open_calls: list[_OpenCall] = []
        self._has_text = False
        self._searches: int | None = None

    def event(self, data: bytes) -> str:
        if data == b"[DONE]":
            return ""
        event = decode(data, exact=True)
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                text = field_text(event.get("delta"))
                self._has_text |= bool(text)
                return self.say(text)
            case "response.output_item.added" if _is_call(event["item"]):
                position = len(self._open_calls) + sum(map(_is_call, self._items))
                self._open_calls.append(_OpenCall(event["item"], _names(event), [], position))
            case "response.function_call_arguments.delta":
                if call := self._call_of(event):
                    call.pieces.append(field_text(event.get("delta")))
                    if self.partial:
                        name = field_text(call.item.get("name"))
                        self.partial.add_arguments(call.position, name, call.pieces[-1])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                if self.partial:
                    section = (
                        len(self._items),
                        event.get("summary_index"),
                        event.get("content_index"),
                    )
                    self.partial.add_reasoning(field_text(event.get("delta")), section)
            case "response.function_call_arguments.done" if event.get("arguments"):
                if call := self._call_of(event):
                    call.pieces = [field_text(event["arguments"])]
            case "response.output_item.done":
                if _is_call(event["item"]) and (call := self._call_of(event)):
                    self._open_calls.remove(call)
                self._items.append(event["item"])
                self.start_paragraph()
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self.is_done = True
                response = {"output": None, **event["response"]}
                if response.get("status") not in ("incomplete", "failed"):
                    response["status"] = kind.removeprefix("response.")
                return self.whole(response)
            case kind if kind == "error" or event.get("error"):
                raise ServerError(event)
        return ""

    def _call_of(self, event: Json) -> _OpenCall | None:
        """The open call that shares most identifiers with the event.

        Servers leave out, reuse or change any one of the item's id, the call's id and the index.
        """
        names = _names(event)
        alike = [call for call in reversed(self._open_calls) if call.names & names or not names]
        return max(alike, key=lambda call: len(call.names & names), default=None)

    def whole(self, document: Any) -> str:
        self.count(document.get("usage"))
        self._searches = read_count(document, "tool_usage", "web_search", "num_requests")
        status = document.get("status")
        if document.get("error") or status in ("failed", "cancelled", "queued", "in_progress"):
            raise ServerError(document.get("error") or f"the response is {status}")
        reason = (document.get("incomplete_details") or {}).get("reason")
        if status == "incomplete" and reason not in _INCOMPLETE:
            raise ServerError(f"the response is incomplete: {reason}")
        self._items += [
            call.item | {"arguments": "".join(call.pieces) or call.item.get("arguments")}
            for call in self._open_calls
        ]
        # The closing event should repeat every item, but some servers leave it empty.
        output = document["output"] or []
        if len(output) > len(self._items) or (len(output) == len(self._items) and self._open_calls):
            self._items = output
        messages = [item for item in self._items if item.get("type") == "message"]
        parts = [part for message in messages for part in message.get("content") or ()]
        is_refusal = any(part.get("type") == "refusal" for part in parts)
        self.ending = "filtered" if is_refusal else _INCOMPLETE.get(reason or "", "stop")
        text = "\n\n".join(filter(None, map(_text_of, messages)))
        if self._has_text and not text:
            self._items = [item for item in self._items if item.get("type") != "message"]
        return "" if self._has_text else self.say(text)

    def tokens(self) -> Tokens | None:
        counts = self.counts
        prompt, completion = read_count(counts, "input_tokens"), read_count(counts, "output_tokens")
        if prompt is None or completion is None:
            return None
        return Tokens(
            prompt,
            completion,
            read_count(counts, "input_tokens_details", "cached_tokens") or 0,
            read_count(counts, "input_tokens_details", "cache_write_tokens") or 0,
            read_count(counts, "output_tokens_details", "reasoning_tokens") or 0,
        )

    def searches(self) -> int:
        return sum(map(_is_search, self._items)) if self._searches is None else self._searches

    def citations(self, text: str, native: Any) -> Iterable[Citation]:
        return citations.of_responses(native, text) if native else ()

    def parts(self) -> tuple[list[RawCall], Any]:
        items = self._items
        calls = [
            (i.get("call_id"), i.get("name"), i.get("arguments")) for i in items if _is_call(i)
        ]
        if self._has_text and not any(item.get("type") == "message" for item in items):
            return calls, None  # The items lack the text, so they cannot stand for the reply.
        kept = [item | {"arguments": ""} if _is_call(item) else item for item in items]
        return calls, kept or None


def _is_call(item: Json) -> bool:
    return item.get("type") == "function_call"


def _is_search(item: Any) -> bool:
    """Opening a page and looking in it are steps of a search, and are not billed."""
    is_step = isinstance(item, dict) and item.get("type") == "web_search_call"
    return (
        is_step
        and isinstance(action := item.get("action"), dict)
        and action.get("type") == "search"
    )


def _search_tool(search: WebSearch) -> Json:
    filters = without_none(
        allowed_domains=search.allowed_domains or None,
        blocked_domains=search.blocked_domains or None,
    )
    # With no location at all, the API takes the user to be in the United States.
    location = user_location(search) or {"type": "approximate"}
    return without_none(type="web_search", filters=filters or None, user_location=location)


def _text_of(message: Json) -> str:
    parts = message.get("content") or ()
    return "".join(field_text(part.get("text") or part.get("refusal")) for part in parts)


def _names(event: Json) -> set[tuple[str, str]]:
    item = event.get("item") or {"id": event.get("item_id")}
    given = {"id": item.get("id"), "call": item.get("call_id"), "at": event.get("output_index")}
    return {(kind, text) for kind, name in given.items() if (text := field_text(name))}


def _output(result: ToolMessage) -> str | list[Json]:
    if not result.media:
        return result.text
    text = [{"type": "input_text", "text": result.text}] if result.text else []
    return [*text, *map(_media, result.media)]


def _media(media: Media) -> Json:
    if is_image(media):
        return {"type": "input_image", "image_url": data_url(media), "detail": "auto"}
    name = media.name or "document.pdf"
    return {"type": "input_file", "filename": name, "file_data": data_url(media)}
