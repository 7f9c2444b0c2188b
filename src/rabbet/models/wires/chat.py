"""Writing requests for OpenAI's Chat Completions API, and for the many servers that imitate it."""

from itertools import zip_longest

from rabbet.models.endpoint import Endpoint
from rabbet.models.messages import Call, Media
from rabbet.models.model import ModelError, Request, ToolSpec
from rabbet.models.search import WebSearch
from rabbet.models.wires.chat_reader import ChatReader
from rabbet.models.wires.history import AssistantTurn, UserTurn
from rabbet.models.wires.reader import Json
from rabbet.models.wires.schemas import inlined, object_root
from rabbet.models.wires.settings import effort
from rabbet.models.wires.wire import (
    SEARCH_LIMITS,
    Wire,
    data_url,
    is_image,
    merged,
    user_location,
    without_none,
)

_WAYS_TO_SEARCH = {
    "search_options": ("location",),  # OpenAI's search models.
    "search_settings": ("allowed_domains", "blocked_domains"),  # Groq's compound models.
    "search_server_tool": (*SEARCH_LIMITS, "location"),  # OpenRouter.
}


class ChatWire(Wire):
    path = "/chat/completions"
    lessons = {
        "responses_for_tools": r"tools.*(/responses|responses api)",
        "responses_only": r"(only supported in|use).{0,20}(v1/responses|responses api)"
        r"|chatCompletion operation does not work",
        "no_stream_options": r"stream_options|include_usage",
        "max_completion_tokens": r"use .{0,2}max_completion_tokens",
        "max_tokens": r"^(?!.*\bmax_tokens).*max_completion_tokens",
        "alternating_roles": r"role .{0,2}user.{0,2} after role .{0,2}tool|roles must alternate",
        "nine_character_ids": r"tool call id.{0,200}length of 9",
        "no_cache_control": r"cache_control",
        "no_reasoning_format": r"reasoning_format",
        "reasoning_content": r"missing .?reasoning_content|reasoning_content.{0,50}"
        r"(must be passed|missing|required)",
        "no_reasoning_in_history": r"(messages|assistant).*\breasoning(_content|_details)?\b",
        "document_url": r"document_url",
        "text_only": r"content.? must be a string|not a multimodal model|not support multimodal",
        "no_images": r"image input|variant .image_url|image_url is only supported|at most 0 image",
        "no_pdfs": r"(variant|value|type):? .?file\b|content\S*\.type|file input",
    }

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.has_budgets = "reasoning_object" in endpoint.provider.quirks
        super().__init__(endpoint, model)

    def fields(self, request: Request) -> Json:
        settings, quirks, messages = request.settings, self.quirks, self.history(request)
        if request.instructions:
            messages.insert(0, {"role": "system", "content": request.instructions})
        body: Json = {"model": self.model, "messages": messages, "stream": True}
        if "no_stream_options" not in quirks:
            body["stream_options"] = {"include_usage": True}
        if "reasoning_format" in quirks and "no_reasoning_format" not in quirks:
            body["reasoning_format"] = "parsed"
        is_routed_claude = "reasoning_object" in quirks and self.model.startswith("anthropic/")
        if is_routed_claude and settings.cache and "no_cache_control" not in quirks:
            body["cache_control"] = {"type": "ephemeral"}
        if request.tools:
            body["tools"] = self.tools(request)
        if request.web_search:
            body = merged(body, self._search_fields(request.web_search))
        # OpenRouter silently drops Claude's reasoning when a call is forced.
        if self.forces(request) and not (is_routed_claude and settings.reasoning):
            body["tool_choice"] = "required"
        if settings.max_tokens is not None:
            is_renamed = "max_completion_tokens" in quirks and "max_tokens" not in quirks
            body["max_completion_tokens" if is_renamed else "max_tokens"] = settings.max_tokens
        if (reasoning := settings.reasoning) is not None:
            if "reasoning_object" in quirks:
                body["reasoning"] = {
                    "effort" if isinstance(reasoning, str) else "max_tokens": reasoning
                }
            else:
                body["reasoning_effort"] = effort(reasoning)
        return body | without_none(
            temperature=settings.temperature, top_p=settings.top_p, stop=settings.stop or None
        )

    def search_options(self) -> tuple[str, ...] | None:
        return next((taken for way, taken in _WAYS_TO_SEARCH.items() if way in self.quirks), None)

    def _search_fields(self, search: WebSearch) -> Json:
        allowed, blocked = search.allowed_domains or None, search.blocked_domains or None
        if "search_options" in self.quirks:
            location = {"type": "approximate", "approximate": search.location}
            return {"web_search_options": {"user_location": location} if search.location else {}}
        if "search_settings" in self.quirks:
            return {
                "search_settings": without_none(include_domains=allowed, exclude_domains=blocked)
            }
        parameters = without_none(
            allowed_domains=allowed,
            excluded_domains=blocked,
            max_uses=search.max_uses,
            user_location=user_location(search),
        )
        return {"tools": [{"type": "openrouter:web_search", "parameters": parameters}]}

    def prompt(self, prompt: UserTurn) -> list[Json]:
        items: list[Json] = [
            {"role": "tool", "tool_call_id": call.id, "content": result.text}
            for call, result in prompt.results
        ]
        attachments = prompt.attachments
        if not (prompt.text or prompt.media or attachments):
            return items
        if items and "alternating_roles" in self.quirks:
            items += self.answer(AssistantTurn("Done.", [], None))
        if not (prompt.media or attachments):
            return [*items, {"role": "user", "content": prompt.text}]
        content = [
            {"type": "text", "text": part} if isinstance(part, str) else self._media(part)
            for part in (*attachments, prompt.text)
            if part
        ]
        content += map(self._media, prompt.media)
        return [*items, {"role": "user", "content": content}]

    def answer(self, answer: AssistantTurn) -> list[Json]:
        native = answer.native or {}
        item: Json = {"role": "assistant", "content": answer.text or None}
        if thinking := native.get("thinking"):  # Mistral puts reasoning in the content.
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
            text = [{"type": "text", "text": answer.text}] if answer.text else []
            item["content"] = [thought, *text]
        if answer.calls:
            pairs = zip_longest(answer.calls, native.get("calls", ())[: len(answer.calls)])
            item["tool_calls"] = [_call(call, opaque or {}) for call, opaque in pairs]
        if "no_reasoning_in_history" in self.quirks:
            return [item]
        if "reasoning_content" in self.quirks:
            item["reasoning_content"] = ""
        return [item | native.get("message", {})]

    def tool(self, spec: ToolSpec) -> Json:
        parameters = object_root(inlined(spec.parameters))
        function = {"name": spec.name, "description": spec.description, "parameters": parameters}
        return {"type": "function", "function": function}

    def reader(self, request: Request) -> ChatReader:
        always_searches = request.web_search is not None and "search_options" in self.quirks
        return ChatReader(self, request.tools, always_searches)

    def _media(self, media: Media) -> Json:
        if is_image(media):
            return {"type": "image_url", "image_url": {"url": data_url(media)}}
        if "document_url" in self.quirks:
            return {"type": "document_url", "document_url": data_url(media)}
        if "no_pdfs" in self.quirks:
            cure = "send its text, or its pages as images, or name another model"
            if self.provider.name == "azure":
                cure = 'use the Responses API, with register_provider("azure", wire="responses")'
            raise ModelError(f"this API takes no PDF or other file ({media.media_type}): {cure}")
        file = {"filename": media.name or "document.pdf", "file_data": data_url(media)}
        return {"type": "file", "file": file}


def _call(call: Call, opaque: Json) -> Json:
    function = {**opaque.get("function", {}), "name": call.name, "arguments": call.arguments}
    return {**opaque, "id": call.id, "type": "function", "function": function}
