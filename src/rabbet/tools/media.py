"""Taking images and PDFs out of a tool's result, so that a model sees them and not their base64.

A short note takes each one's place. The notes are all that events, traces and streams show.
"""

import re
from base64 import b64decode
from collections import deque
from collections.abc import Iterable, Mapping, Set, ValuesView
from contextlib import suppress
from copy import copy
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from rabbet.models.messages import Media
from rabbet.tools.iterators import MOST_ITEMS
from rabbet.values.json_data import MAX_DEPTH, result_as_json

_SIGNATURES = {
    "image/png": (0, b"\x89PNG"),
    "image/jpeg": (0, b"\xff\xd8\xff"),
    "image/gif": (0, b"GIF8"),
    "image/webp": (8, b"WEBP"),
    "application/pdf": (0, b"%PDF-"),
}
"""The types that providers take, each with the position and the bytes that mark such a file."""

_GAP, _QUOTE = r"(?:\s|\\+n)*+", r'\\*+"'  # JSON inside a JSON string is escaped again.
_WRITTEN = re.compile(
    rf"\{{{_GAP}{_QUOTE}media_type{_QUOTE}:{_GAP}{_QUOTE}([\w.+-]+/[\w.+-]+){_QUOTE},"
    rf"{_GAP}{_QUOTE}data{_QUOTE}:{_GAP}{_QUOTE}([A-Za-z0-9+/=]++){_QUOTE}"
    rf"(?:,{_GAP}{_QUOTE}name{_QUOTE}:{_GAP}{_QUOTE}(.{{0,255}}?){_QUOTE})?{_GAP}\}}"
)
"""A `Media` as JSON."""

_SCALARS = frozenset({str, int, float, bool, type(None)})


def set_media_aside(result: Any) -> tuple[Any, tuple[Media, ...]]:
    """The result with a note in place of each `Media`, and those that a model can be shown."""
    attached: list[Media] = []
    try:
        noted = _with_notes(result, attached, 0)
    except RecursionError:  # `as_json` refuses this value, and says why.
        return result, ()
    is_list = noted is not result and isinstance(result, list | tuple) and type(noted) is list
    if is_list and all(isinstance(item, str | Media) for item in result):
        noted = "\n".join(noted)  # As JSON, the text would be escaped.
    # Some media appear only as the result is written: a table's cells, and computed fields.
    with suppress(ValueError):  # The caller writes it too, and says what is wrong.
        noted = result_as_json(noted, lambda part: _for_model(part, attached))
    return noted, tuple(attached)


def lift_media(text: str) -> tuple[str, tuple[Media, ...]]:
    """The same for a flow's prompt, where the values that a node reads are JSON already."""
    attached: list[Media] = []

    def noted(written: re.Match[str]) -> str:
        try:
            media = Media(written[1], b64decode(written[2]), written[3] or "")
        except ValueError:
            return written[0]
        return _note(media, attached) if shown_type(media.data) else written[0]

    return _WRITTEN.sub(noted, text), tuple(attached)


def _for_model(part: Any, attached: list[Media]) -> Any:
    if isinstance(part, bytes | bytearray | memoryview):
        try:
            return bytes(part).decode()
        except UnicodeDecodeError:  # A database's BLOB, which may well be an image.
            part = Media("application/octet-stream", bytes(part))
    shape = getattr(part, "shape", None) if hasattr(type(part), "__len__") else None
    if isinstance(shape, tuple) and shape and shape[0] > MOST_ITEMS:
        return f"[not shown, since it has {shape[0]:,} rows. Ask for at most {MOST_ITEMS:,}]"
    return _note(part, attached) if isinstance(part, Media) else part


def _with_notes(value: Any, attached: list[Media], depth: int) -> Any:
    """Return `value` itself if it holds no media, and otherwise a copy."""
    if isinstance(value, Media):
        return _note(value, attached)
    if depth > MAX_DEPTH:
        raise RecursionError
    changes = {
        place: noted
        for place, part in _parts(value)
        if type(part) not in _SCALARS
        and (noted := _with_notes(part, attached, depth + 1)) is not part
    }
    if not changes:
        return value
    if isinstance(value, Mapping):
        return {**value, **changes}
    if isinstance(next(iter(changes)), int):
        items = [changes.get(index, item) for index, item in enumerate(value)]
        return value._make(items) if hasattr(value, "_make") else items
    # The copy keeps its class, so that the class's own rules for serialising still apply.
    changed = copy(value)
    for name, noted in changes.items():
        (force_setattr if isinstance(value, Struct) else object.__setattr__)(changed, name, noted)
    return changed


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    """What a container holds, each with its key, index or attribute's name."""
    if type(value) in _SCALARS:
        return ()
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple | deque | Set | ValuesView):
        return enumerate(value)
    kind = type(value)
    names = (
        getattr(kind, "__struct_fields__", None)
        or getattr(kind, "__pydantic_fields__", None)
        or getattr(kind, "__dataclass_fields__", None)
        or [field.name for field in getattr(kind, "__attrs_attrs__", ())]
    )
    return [(name, getattr(value, name, None)) for name in names]


def _note(media: Media, attached: list[Media]) -> str:
    media_type = _real_type(media)
    name = media.name.encode(errors="replace").decode()
    what = ", ".join(filter(None, (name, media_type, f"{len(media.data)} bytes")))
    if not media.data:
        return f"[not shown, since it is empty: {what}]"
    # A provider would refuse any other type, and with it every later request of the conversation.
    if media_type not in _SIGNATURES:
        return f"[not shown, since only PNG, JPEG, GIF, WebP and PDF can be: {what}]"
    attached.append(Media(media_type, media.data, name))
    return f"[attachment {len(attached)}: {what}]"


def _real_type(media: Media) -> str:
    """The type that the bytes show, if they do, since Anthropic refuses a mislabelled image."""
    return shown_type(media.data) or media.media_type.partition(";")[0].strip().lower()


def shown_type(data: bytes) -> str | None:
    for media_type, (position, signature) in _SIGNATURES.items():
        if data.startswith(signature, position):
            return media_type
    return None
