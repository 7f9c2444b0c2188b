"""A conversation, in a form that belongs to no provider and can be stored."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct


class Media(Struct, frozen=True, omit_defaults=True):
    """An image or a PDF for the model to look at."""

    media_type: str
    data: bytes
    name: str = ""

    def __post_init__(self) -> None:
        is_typed = isinstance(self.media_type, str) and "/" in self.media_type
        if not (is_typed and isinstance(self.data, bytes)):
            raise TypeError(
                'Media takes a media type and bytes, as in Media("image/png", data); '
                "for a file, use Media.from_file(path)"
            )

    @classmethod
    def from_file(cls, path: str | Path) -> Media:
        """A file, of the type that its suffix names."""
        from mimetypes import guess_type

        file = Path(path)
        # Python knows WebP only from 3.13 on.
        known = "image/webp" if file.suffix.lower() == ".webp" else guess_type(f"_{file.suffix}")[0]
        if known is None:
            raise ValueError(f'the suffix of {path} names no type: use Media("image/png", data)')
        return cls(known, file.read_bytes(), file.name)


class Call(Struct, frozen=True, gc=False):
    id: str
    """Never empty, and unique within its reply."""
    name: str
    arguments: str
    """As the model wrote them, which need not be JSON."""


class Native(Struct, frozen=True):
    """Reasoning, signatures and the like, which go back only to the endpoint that sent them."""

    endpoint: str
    data: Any


class _Message(Struct, frozen=True, omit_defaults=True, dict=True, tag_field="role"):
    @cached_property
    def encodings(self) -> dict[object, Any]:
        """Where a wire keeps its form of this message, to encode it once and not once a step."""
        return {}


class UserMessage(_Message, frozen=True, tag="user"):
    text: str
    media: tuple[Media, ...] = ()


class AssistantMessage(_Message, frozen=True, tag="assistant"):
    text: str = ""
    calls: tuple[Call, ...] = ()
    native: Native | None = None


class ToolMessage(_Message, frozen=True, tag="tool"):
    """The result of one call. Results follow their reply, in the order of its calls."""

    call_id: str
    name: str
    text: str
    is_error: bool = False


Message = UserMessage | AssistantMessage | ToolMessage
