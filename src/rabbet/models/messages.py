"""The messages of a conversation, in a form that suits every provider and can be stored."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from rabbet.models.reasoning import reasoning_in


class Media(Struct, frozen=True, omit_defaults=True):
    """An image or a PDF for the model to look at.

    Attributes:
        media_type: The MIME type, such as `image/png` or `application/pdf`.
        data: The file's bytes, not encoded as base64.
        name: The file's name, which some providers show to the model.
    """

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
        """Read an image or a PDF from a file.

        Args:
            path: The file. Its suffix decides the media type.
        """
        from mimetypes import guess_type

        file = Path(path)
        # Python knows WebP only from 3.13 on.
        known = "image/webp" if file.suffix.lower() == ".webp" else guess_type(f"_{file.suffix}")[0]
        if known is None:
            raise ValueError(f'the suffix of {path} names no type: use Media("image/png", data)')
        return cls(known, file.read_bytes(), file.name)


class Call(Struct, frozen=True, gc=False):
    """A tool call in a model's reply.

    Attributes:
        id: The call's id. It is never empty, and is unique within its reply.
        name: The tool's name.
        arguments: The arguments as the model wrote them, which need not be valid JSON.
    """

    id: str
    name: str
    arguments: str


class Native(Struct, frozen=True):
    """Provider-specific parts of a reply, such as reasoning and signatures.

    Attributes:
        endpoint: The model and address that sent them. They are sent back only there.
        data: The parts, as JSON data.
    """

    endpoint: str
    data: Any


class Citation(Struct, frozen=True, omit_defaults=True):
    """A web page that a reply draws on.

    Attributes:
        url: The page's address.
        title: Its title, if the provider gave one.
        quote: The page's own words, if the provider gave them.
        start: Where the cited passage begins in the reply's text, in characters, if that is known.
        end: Where it ends, so that the passage is `text[start:end]`.
    """

    url: str
    title: str = ""
    quote: str = ""
    start: int | None = None
    end: int | None = None


def without_positions(citations: Iterable[Citation]) -> tuple[Citation, ...]:
    """The citations, for a text other than the one that they were made for."""
    return tuple(dict.fromkeys(Citation(each.url, each.title, each.quote) for each in citations))


class Compaction(Struct, frozen=True, omit_defaults=True):
    """How the messages before a reply were shortened, for that reply and for later ones.

    Attributes:
        intact: How many of the newest messages kept their tool results. Older results were cleared.
        summary: What was sent in place of the oldest messages, if there is a new summary.
        kept: How many of the newest messages that summary does not cover.
    """

    intact: int
    summary: str = ""
    kept: int = 0


class RequestSize(Struct, frozen=True):
    """The size of the request that a reply answered, by which compaction corrects its estimates.

    Attributes:
        estimated: Its tokens, as Rabbet estimated them.
        counted: Its tokens, as the server counted them.
    """

    estimated: int
    counted: int


class _Message(Struct, frozen=True, omit_defaults=True, dict=True, tag_field="role"):
    @cached_property
    def encodings(self) -> dict[object, Any]:
        """A cache of the history's JSON up to this message, so that it is encoded only once."""
        return {}


class UserMessage(_Message, frozen=True, tag="user"):
    """A message from the user.

    Attributes:
        text: What the user wrote.
        media: The images and PDFs that come with it.
    """

    text: str
    media: tuple[Media, ...] = ()


class AssistantMessage(_Message, frozen=True, tag="assistant"):
    """A reply from the model.

    Attributes:
        text: What the model wrote.
        calls: The tool calls that it made.
        native: The parts that only its own provider understands, if any.
        compaction: How its conversation was compacted just before it, if it was.
        citations: The web pages that it draws on.
        request_size: Set if its agent compacts, and the server counted more than was estimated.
    """

    text: str = ""
    calls: tuple[Call, ...] = ()
    native: Native | None = None
    compaction: Compaction | None = None
    citations: tuple[Citation, ...] = ()
    request_size: RequestSize | None = None

    @property
    def reasoning(self) -> str:
        """The model's reasoning, or its provider's summary of it. It is read from `native`."""
        return reasoning_in(self.native.data) if self.native else ""


class ToolMessage(_Message, frozen=True, tag="tool"):
    """The result of one tool call. Results follow their reply, in the order of its calls.

    Attributes:
        call_id: The id of the call.
        name: The tool's name.
        text: The result, as text or JSON.
        is_error: Whether the call failed, so that `text` is the error.
        media: The images and PDFs in the result. `text` has a numbered note in each one's place.
    """

    call_id: str
    name: str
    text: str
    is_error: bool = False
    media: tuple[Media, ...] = ()


Message = UserMessage | AssistantMessage | ToolMessage
