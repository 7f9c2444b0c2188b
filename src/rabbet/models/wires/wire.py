"""`Wire`: the base class for writing requests in one provider's HTTP API."""

from __future__ import annotations

import base64
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

from msgspec import Raw

from rabbet.models.codec import encode
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError
from rabbet.models.messages import Media
from rabbet.models.model import Request, ToolSpec
from rabbet.models.providers import Quirk
from rabbet.models.wires.history import AssistantTurn, UserTurn, encode_history
from rabbet.models.wires.reader import Json, Reader

_FORCING_REFUSED = (
    r"tool.?choice|\bforc(e|ed|es|ing)\b|function.?calling.?(config|mode)|mode.{1,9}any"
)


class Wire(ABC):
    """Writes the requests for one model at one endpoint, and adapts to what the server refuses.

    Args:
        endpoint: The provider's address, key and settings.
        model: The model's name, without its provider.
    """

    # Users' subclasses override these members, so their names cannot change.

    path: str
    unsent: ClassVar[tuple[str, ...]] = ()
    """The settings that this API does not take."""
    lessons: ClassVar[dict[Quirk, str]] = {}
    """For each quirk, a pattern for the error message that shows that a server has it."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.provider = endpoint.provider
        self.model = model
        self.tag = f"{self.provider.name}/{model} at {endpoint.address}"
        """Identifies this endpoint, to mark the parts of a reply that only it may be sent back."""
        self.quirks = frozenset(self.provider.quirks)
        nine = "nine_character_ids" in self.quirks
        ids = re.compile("[A-Za-z0-9]{9}" if nine else "[A-Za-z0-9_-]{1,40}")
        self.takes_id: Callable[[str], object] = ids.fullmatch
        """Says whether the server takes a tool call's id, which another provider may have made."""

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
                _warn_once(f"{self.provider.name}/{self.model}", setting)
        body = self.fields(request)
        for extra in (self.provider.extra, request.settings.extra):
            if extra:
                body = _merged(body, extra)
        return body

    def learn(self, refusal: ServerError) -> bool:
        """Note any new quirk that a server's error reveals, and return whether there was one.

        Args:
            refusal: The error with which the server refused a request.
        """
        if refusal.status not in (400, 404, 422, 500) or "tool_use_failed" in refusal.said:
            return False
        lessons: dict[Quirk, str] = {
            "no_forced_call": _FORCING_REFUSED,
            **self.lessons,
        }
        shown = {quirk for quirk, words in lessons.items() if re.search(words, refusal.said, re.I)}
        if new := shown - self.quirks:
            self.quirks |= new
        return bool(new)

    def forces(self, request: Request) -> bool:
        """Whether to tell the server that the reply must be a tool call.

        Args:
            request: The request that is being sent.
        """
        return request.must_call and bool(request.tools) and "no_forced_call" not in self.quirks

    def shows(self, media: Media) -> bool:
        """Whether to send an image or a PDF that a tool returned. If not, the model is told so.

        Args:
            media: The image or the PDF.
        """
        if ("no_images" if is_image(media) else "no_pdfs") not in self.quirks:
            return True
        _warn_once(f"{self.provider.name}/{self.model}", media.media_type)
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


@cache
def _warn_once(model: str, setting: str) -> None:
    logging.getLogger("rabbet").warning("%s takes no `%s`, so it is not sent.", model, setting)


def _merged(body: Json, extra: Mapping[str, Any]) -> Json:
    """Merge in extra fields. Objects merge at any depth, `tools` is appended, the rest replaces."""
    merged = dict(body)
    for key, value in extra.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, Mapping):
            value = _merged(old, value)
        elif key == "tools" and old:
            value = [*old, *value]
        merged[key] = value
    return merged


def without_none(**fields: Any) -> Json:
    """A dict of the fields that are not None."""
    return {key: value for key, value in fields.items() if value is not None}


def is_image(media: Media) -> bool:
    return media.media_type.startswith("image/")


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{base64.b64encode(media.data).decode()}"


def effort(reasoning: str | int | None) -> str | None:
    """The reasoning setting as a word, for APIs that do not take a number of thinking tokens."""
    if not isinstance(reasoning, int):
        return reasoning
    if reasoning <= 0:
        return "none"
    return "low" if reasoning <= 2048 else "medium" if reasoning <= 16384 else "high"
