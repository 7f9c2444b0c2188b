"""Writing requests for Anthropic's Messages API."""

from msgspec import Raw

from rabbet.models.messages import AssistantMessage, Media, ToolMessage
from rabbet.models.model import Request, ToolSpec, portable_name
from rabbet.models.search import WEB_SEARCH, WebSearch
from rabbet.models.wires.anthropic_reader import AnthropicReader, is_call
from rabbet.models.wires.history import EMPTY_TEXT, AssistantTurn, UserTurn, with_calls_restored
from rabbet.models.wires.reader import Json
from rabbet.models.wires.schemas import object_root
from rabbet.models.wires.settings import reasons
from rabbet.models.wires.wire import SEARCH_LIMITS, Wire, is_image, user_location, without_none

API_VERSION = "2026-10-21"
DEFAULT_MAX_TOKENS = 16384
"""The API requires a limit on output. Any budget for thinking is added to this one."""

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_DROP_UNBOUND = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
_CACHE = {"type": "ephemeral"}


class AnthropicWire(Wire):
    path = "/v1/messages"
    unsent = ("temperature", "top_p")
    lessons = {
        "drop_unbound_thinking": r"bound to a different conversation",
        "no_cache_control": r"cache_control",
        "no_reasoning_summary": r"thinking\S*\.display",
    }

    def headers(self, given: dict[str, str]) -> dict[str, str]:
        headers = {"anthropic-version": API_VERSION, **given}
        if "drop_unbound_thinking" in self.quirks:
            betas = filter(None, (given.get("anthropic-beta"), _BINDING_BETA))
            headers["anthropic-beta"] = ",".join(betas)
        return headers

    def fields(self, request: Request) -> Json:
        settings = request.settings
        budget = settings.reasoning if isinstance(settings.reasoning, int) else 0
        usual_limit = min(DEFAULT_MAX_TOKENS + budget, self.profile.most_output)
        cache = _CACHE if settings.cache and "no_cache_control" not in self.quirks else None
        # The top-level `cache_control` caches the history for the next step. This one caches the
        # tools and the system prompt, which all runs share.
        system = without_none(type="text", text=request.instructions, cache_control=cache)
        return without_none(
            model=self.model,
            max_tokens=settings.max_tokens or usual_limit,
            system=[system] if request.instructions.strip() else None,
            messages=self.history(request),
            stream=True,
            cache_control=cache,
            stop_sequences=settings.stop or None,
            **self._thinking(request),
            **self._tool_fields(request),
        )

    def _thinking(self, request: Request) -> Json:
        reasoning = request.settings.reasoning
        if reasoning in (0, "none"):
            is_between = "thinking_between_tools" in self.quirks
            return {"thinking": {"type": "between_tools" if is_between else "disabled"}}
        fields: Json = {}
        if isinstance(reasoning, int):
            fields = {"thinking": {"type": "enabled", "budget_tokens": reasoning}}
        elif reasoning:
            fields = {"thinking": {"type": "adaptive"}, "output_config": {"effort": reasoning}}
        if "drop_unbound_thinking" in self.quirks:
            fields["thinking"] = _DROP_UNBOUND
        if self.summarises(request) and "thinking" not in request.settings.extra:
            thinking = fields.get("thinking", {"type": "adaptive"})
            fields["thinking"] = thinking | {"display": "summarized"}
        return fields

    def search_options(self) -> tuple[str, ...]:
        return (*SEARCH_LIMITS, "location")

    def _tool_fields(self, request: Request) -> Json:
        if request.tools or request.web_search:
            # A forced call is refused while Claude thinks, or else makes it skip the thinking.
            settings = request.settings
            thinks = reasons(settings.reasoning) or "thinking" in settings.extra
            choice = {"type": "any"} if self.forces(request) and not thinks else None
            search = [_search_tool(request.web_search)] if request.web_search else []
            return {"tools": self.tools(request) + search, "tool_choice": choice}
        # A history with calls may be refused unless their tools are declared.
        replies = [message for message in request.messages if isinstance(message, AssistantMessage)]
        used = sorted({portable_name(call.name) for reply in replies for call in reply.calls})
        tools = [{"name": name, "input_schema": {"type": "object"}} for name in used]
        return {"tools": tools, "tool_choice": {"type": "none"}} if used else {}

    def prompt(self, prompt: UserTurn) -> list[Json]:
        blocks: list[Json] = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": _content(result),
                "is_error": result.is_error,
            }
            for call, result in prompt.results
        ]
        blocks += map(_media, prompt.media)
        return [{"role": "user", "content": blocks + _text(prompt.text)}]

    def answer(self, answer: AssistantTurn) -> list[Json]:
        calls = [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": Raw(call.arguments)}
            for call in answer.calls
        ]
        blocks = with_calls_restored(answer.native or _text(answer.text), is_call, calls)
        while blocks and blocks[-1].get("type") in ("thinking", "redacted_thinking"):
            blocks.pop()  # The API refuses a message that ends with a thinking block.
        return [{"role": "assistant", "content": blocks}]

    def tool(self, spec: ToolSpec) -> Json:
        schema = object_root(spec.parameters)
        return {"name": spec.name, "description": spec.description, "input_schema": schema}

    def reader(self, request: Request) -> AnthropicReader:
        return AnthropicReader(self)


def _search_tool(search: WebSearch) -> Json:
    return without_none(
        type="web_search_20250305",  # Vertex and the older models refuse the later versions.
        name=WEB_SEARCH,
        allowed_domains=search.allowed_domains or None,
        blocked_domains=search.blocked_domains or None,
        max_uses=search.max_uses,
        user_location=user_location(search),
    )


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text else []


def _content(result: ToolMessage) -> str | list[Json]:
    if result.media:
        return [*_text(result.text), *map(_media, result.media)]
    return result.text or (EMPTY_TEXT if result.is_error else "")


def _media(media: Media) -> Json:
    source = {"type": "base64", "media_type": media.media_type, "data": media.data}
    return {"type": "image" if is_image(media) else "document", "source": source}
