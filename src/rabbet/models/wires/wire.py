"""What the wires share in writing a request, and in learning what a server will not take."""

from __future__ import annotations

import base64
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar

from msgspec import Raw

from rabbet.models.codec import encode
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError
from rabbet.models.messages import Media
from rabbet.models.model import Request, ToolSpec
from rabbet.models.providers import Quirk
from rabbet.models.wires.history import Answer, Prompt, encode_history
from rabbet.models.wires.reader import Json, Reader

_FORCING_REFUSED = (
    r"tool.?choice|\bforc(e|ed|es|ing)\b|function.?calling.?(config|mode)|mode.{1,9}any"
)


class Wire(ABC):
    path: str
    unsent: ClassVar[tuple[str, ...]] = ()
    """The settings that this API does not take."""
    lessons: ClassVar[dict[Quirk, str]] = {}
    """The words of a refusal that show that a server has a quirk."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.provider = endpoint.provider
        self.model = model
        self.tag = f"{self.provider.name}/{model} at {endpoint.address}"
        """Marks what only this endpoint may be sent back."""
        self.quirks = frozenset(self.provider.quirks)
        nine = "nine_character_ids" in self.quirks
        self.takes_id = re.compile("[A-Za-z0-9]{9}" if nine else "[A-Za-z0-9_-]{1,40}").fullmatch

    @abstractmethod
    def fields(self, request: Request) -> Json:
        """The request's body, before the user's own fields are merged in."""

    @abstractmethod
    def prompt(self, prompt: Prompt) -> list[Json]: ...

    @abstractmethod
    def answer(self, answer: Answer) -> list[Json]: ...

    @abstractmethod
    def tool(self, spec: ToolSpec) -> Json: ...

    @abstractmethod
    def reader(self, request: Request) -> Reader: ...

    def headers(self, given: dict[str, str]) -> dict[str, str]:
        return given

    def body(self, request: Request) -> Json:
        for setting in self.unsent:
            if getattr(request.settings, setting) not in (None, ()):
                _warn_once(f"{self.provider.name}/{self.model}", setting)
        body = self.fields(request)
        for extra in (self.provider.extra, request.settings.extra):
            if extra:
                body = _merged(body, extra)
        return body

    def learn(self, refusal: ServerError) -> bool:
        """Whether the refusal shows a quirk that was not known."""
        if refusal.status not in (400, 404, 422, 500) or "tool_use_failed" in refusal.said:
            return False
        lessons: dict[Quirk, str] = {"no_forced_call": _FORCING_REFUSED, **self.lessons}
        shown = {quirk for quirk, words in lessons.items() if re.search(words, refusal.said, re.I)}
        if new := shown - self.quirks:
            self.quirks |= new
        return bool(new)

    def forces(self, request: Request) -> bool:
        return request.must_call and bool(request.tools) and "no_forced_call" not in self.quirks

    def history(self, request: Request) -> list[Any]:
        """The messages, as items of a JSON array. One `Raw` stands for them all."""
        encoded = encode_history(self, request.messages)
        return [Raw(encoded)] if encoded else []

    def tools(self, request: Request) -> list[Any]:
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
    """Objects merge at every depth, and `tools` adds to the agent's. All else replaces."""
    merged = dict(body)
    for key, value in extra.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, Mapping):
            value = _merged(old, value)
        elif key == "tools" and old:
            value = [*old, *value]
        merged[key] = value
    return merged


def stated(**fields: Any) -> Json:
    """The fields that have a value."""
    return {key: value for key, value in fields.items() if value is not None}


def is_image(media: Media) -> bool:
    return media.media_type.startswith("image/")


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{base64.b64encode(media.data).decode()}"


def effort(reasoning: str | int | None) -> str | None:
    """For APIs that take only a word. A number of thinking tokens gives the nearest one."""
    if not isinstance(reasoning, int):
        return reasoning
    if reasoning <= 0:
        return "none"
    return "low" if reasoning <= 2048 else "medium" if reasoning <= 16384 else "high"
