"""`Wire`: the base class for writing requests in one provider's HTTP API."""

from __future__ import annotations

import base64
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, ClassVar

from msgspec import Raw
from msgspec.structs import replace

from rabbet.models.codec import encode
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError
from rabbet.models.messages import Media
from rabbet.models.model import ModelError, Request, ToolSpec, cannot_search
from rabbet.models.profiles import Quirk, facts, listed_profile
from rabbet.models.search import WebSearch
from rabbet.models.wires.history import AssistantTurn, UserTurn, encode_history
from rabbet.models.wires.lessons import lessons_in
from rabbet.models.wires.reader import Json, Reader
from rabbet.models.wires.settings import reasons

SEARCH_LIMITS = ("allowed_domains", "blocked_domains", "max_uses")

_CALL_ID = re.compile("[A-Za-z0-9_-]{1,40}")
_SHORT_CALL_ID = re.compile("[A-Za-z0-9]{9}")


class Wire(ABC):
    """Writes the requests for one model at one endpoint, by what is known of that model.

    Args:
        endpoint: The provider's address, key and settings.
        model: The model's name, without its provider.
    """

    # Users' subclasses override these members, so their names cannot change.

    path: str
    api: ClassVar[str] = ""
    """The name of the API in the table of profiles, if it may differ from the provider's wire."""
    unsent: ClassVar[tuple[str, ...]] = ()
    """The settings that this API does not take."""
    lessons: ClassVar[dict[Quirk, str]] = {}
    """For each quirk, a pattern for the error message that shows that a server has it."""
    has_budgets = True
    """Whether this API has a field for a number of thinking tokens."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.provider = endpoint.provider
        self.model = model
        self.tag = f"{self.provider.name}/{model} at {endpoint.address}"
        """Identifies this endpoint, to mark the parts of a reply that only it may be sent back."""
        listed = listed_profile(self.api or self.provider.wire, self.provider.name, model)
        self.profile = listed | facts(*self.provider.quirks)
        """What the model is known to take."""
        if not self.has_budgets:
            self.quirks |= {"no_budget"}
        self.takes_id: Callable[[str], object] = self._takes_id
        """Says whether the server takes a tool call's id, which another provider may have made."""

    @property
    def quirks(self) -> frozenset[Quirk]:
        """The ways in which the model or its server departs from this API."""
        return self.profile.quirks

    @quirks.setter
    def quirks(self, quirks: frozenset[Quirk]) -> None:
        self.profile = replace(self.profile, quirks=frozenset(quirks))

    def _takes_id(self, id: str) -> object:
        return (_SHORT_CALL_ID if "nine_character_ids" in self.quirks else _CALL_ID).fullmatch(id)

    @abstractmethod
    def fields(self, request: Request) -> Json:
        """The request's body, before the user's own fields are merged in.

        Args:
            request: The request that is being sent.
        """

    @abstractmethod
    def prompt(self, prompt: UserTurn) -> list[Json]:
        """The items of the request's history for some tool results and the user's message.

        Args:
            prompt: Everything between two of the model's replies.
        """

    @abstractmethod
    def answer(self, answer: AssistantTurn) -> list[Json]:
        """The items of the request's history for one of the model's replies.

        Args:
            answer: The reply, with call ids that this server accepts.
        """

    @abstractmethod
    def tool(self, spec: ToolSpec) -> Json:
        """A tool's declaration in this API.

        Args:
            spec: The tool's name, description and schema.
        """

    @abstractmethod
    def reader(self, request: Request) -> Reader:
        """A new reader for the reply to this request.

        Args:
            request: The request that is being sent.
        """

    def headers(self, given: dict[str, str]) -> dict[str, str]:
        """The HTTP headers of a request, with any that this API adds.

        Args:
            given: The endpoint's own headers, including its key.
        """
        return given

    def body(self, request: Request) -> Json:
        """The request's whole body, with the provider's and the user's `extra` fields.

        Args:
            request: The request that is being sent.
        """
        for setting in self.unsent:
            if getattr(request.settings, setting) not in (None, ()):
                warn_once(self, f"takes no `{setting}`, so it is not sent")
        if request.web_search:
            self._check_search(request.web_search, bool(request.tools))
        body = self.fields(request)
        for extra in (self.provider.extra, request.settings.extra):
            if extra:
                body = merged(body, extra)
        return body

    def search_options(self) -> tuple[str, ...] | None:
        """The options of `WebSearch` that this wire can send, or None if it has no web search."""
        return None

    def _check_search(self, search: WebSearch, has_tools: bool) -> None:
        """A limit is never dropped, since the user relies on it. A location is only a hint."""
        if (taken := self.search_options()) is None or "no_web_search" in self.quirks:
            raise cannot_search("this model has no web search over this API")
        if has_tools and "search_without_tools" in self.quirks:
            raise ModelError(
                "this model cannot search the web for an agent that has other tools or an output "
                "type: name a newer model, or leave the search to a delegate"
            )
        for limit in SEARCH_LIMITS:
            if getattr(search, limit) and limit not in taken:
                raise ModelError(
                    f"this model's web search cannot keep to `{limit}`: "
                    "leave that out, or name another model"
                )
        if search.location and "location" not in taken:
            warn_once(self, "takes no location for a web search, so it is not sent")

    def learn(self, refusal: ServerError) -> bool:
        """Note any new quirk that a server's error reveals, and return whether there was one.

        Args:
            refusal: The error with which the server refused a request.
        """
        known = self.profile
        for lesson in lessons_in(refusal, self.lessons, None):
            self.profile |= lesson
        return self.profile != known

    def forces(self, request: Request) -> bool:
        """Whether to tell the server that the reply must be a tool call.

        Args:
            request: The request that is being sent.
        """
        may = "no_forced_call" not in self.quirks
        return request.must_call and may and 0 < len(request.tools) <= self.profile.most_forced

    def summarises(self, request: Request) -> bool:
        """Whether to ask for a summary of the model's reasoning.

        Args:
            request: The request that is being sent.
        """
        if not request.partial or "no_reasoning_summary" in self.quirks:
            return False
        reasoning = request.settings.reasoning
        return "reasons_by_default" in self.quirks if reasoning is None else reasons(reasoning)

    def shows(self, media: Media) -> bool:
        """Whether to send an image or a PDF that a tool returned. If not, the model is told so.

        Args:
            media: The image or the PDF.
        """
        if self.quirks.isdisjoint(("text_only", "no_images" if is_image(media) else "no_pdfs")):
            return True
        warn_once(self, f"takes no `{media.media_type}`, so it is not sent")
        return False

    def history(self, request: Request) -> list[Any]:
        """The messages as items of a JSON array, all encoded already in a single `Raw`.

        Args:
            request: The request that is being sent.
        """
        encoded = encode_history(self, request.messages)
        return [Raw(encoded)] if encoded else []

    def tools(self, request: Request) -> list[Any]:
        """The declarations of the request's tools, each encoded only once.

        Args:
            request: The request that is being sent.
        """
        kind, encoded = type(self), []
        for spec in request.tools:
            if kind not in (encodings := spec.encodings):
                encodings[kind] = Raw(encode(self.tool(spec)))
            encoded.append(encodings[kind])
        return encoded


def warn_once(wire: Wire, words: str) -> None:
    _warn(wire.tag, words)


@lru_cache(maxsize=1024)
def _warn(model: str, words: str) -> None:
    logging.getLogger("rabbet").warning("%s %s.", model, words)


def merged(body: Json, extra: Mapping[str, Any]) -> Json:
    """Merge in extra fields. Objects merge at any depth, `tools` is appended, the rest replaces."""
    result = dict(body)
    for key, value in extra.items():
        old = result.get(key)
        if isinstance(old, dict) and isinstance(value, Mapping):
            value = merged(old, value)
        elif key == "tools" and old:
            value = [*old, *value]
        result[key] = value
    return result


def without_none(**fields: Any) -> Json:
    """A dict of the fields that are not None."""
    return {key: value for key, value in fields.items() if value is not None}


def user_location(search: WebSearch) -> Json | None:
    return {"type": "approximate", **search.location} if search.location else None


def is_image(media: Media) -> bool:
    return media.media_type.startswith("image/")


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{base64.b64encode(media.data).decode()}"
