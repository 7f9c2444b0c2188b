"""Converting an MCP tool's result, so that a model gets everything in it once, and plainly.

Servers often say the same thing twice, as content blocks and as structured content. Either one may
also say more than the other.
"""

import base64
import json
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import msgspec
from mcp import types

from rabbet.models.messages import Media

MAX_RESULT = 50_000
_LONG_TEXT = 100
"""A shorter text is left in the structured content even if a block has it, to keep its label."""
_FRACTION = re.compile(r"(?<![\d.])\d+\.\d+")

Redact = Callable[[str], str]


def result_value(result: types.CallToolResult, is_boxed: bool, redact: Redact) -> Any:
    """JSON data or text; or, if the result has images or PDFs, a list of texts and `Media`.

    `is_boxed` says that the tool sends its value as `{"result": …}`.
    """
    parts = _parts(result, is_boxed)
    if any(isinstance(part, Media) for part in parts):
        return _within_limit(parts, redact)
    value = parts[0] if len(parts) == 1 else "\n".join(map(_as_text, parts))
    shown = _shown(value, redact)
    return value if shown == _as_text(value) else shown


def error_text(result: types.CallToolResult, redact: Redact) -> str:
    texts = [
        f"[{part.media_type}, not shown]" if isinstance(part, Media) else _as_text(part)
        for part in _parts(result, is_boxed=False)
    ]
    return _shown("\n".join(texts), redact)


def _parts(result: types.CallToolResult, is_boxed: bool) -> list[Any]:
    """The texts and media of the blocks, and the structured content, less what is repeated."""
    blocks, data = list(result.content), result.structured_content
    sent = data
    if is_boxed and isinstance(data, dict) and data.keys() == {"result"}:
        data = data["result"]
    elif data is None or (blocks and data == {}) or _only_wraps(data, blocks):
        return [part for block in blocks for part in _block_parts(block)]
    texts = _texts(blocks)
    if any(_has_more_digits(text) and (_says(text, data) or _says(text, sent)) for text in texts):
        return [part for block in blocks for part in _block_parts(block)]
    # The official SDK sends a list as a block for each item.
    if isinstance(data, list) and len(data) == len(texts) and all(map(_says, texts, data)):
        blocks = [block for block in blocks if block.type != "text"]
    copies = {text for text in texts if _says(text, data) or _says(text, sent)}
    blocks = [block for block in blocks if block.type != "text" or block.text not in copies]
    repeated = {text for block in blocks if len(text := _payload(block)) >= _LONG_TEXT}
    parts = [part for block in blocks for part in _block_parts(block)]
    return [*parts, _without(repeated, data) if repeated else data]


def _texts(blocks: Sequence[types.ContentBlock]) -> list[str]:
    return [block.text for block in blocks if block.type == "text"]


def _only_wraps(data: Any, blocks: Sequence[types.ContentBlock]) -> bool:
    """Whether the data has one field, which holds the blocks or their text."""
    if not (blocks and isinstance(data, dict) and len(data) == 1):
        return False
    [inner], texts = data.values(), _texts(blocks)
    if isinstance(inner, str):
        return inner in (*texts, "\n".join(texts))
    sent = [block.model_dump(mode="json", by_alias=True, exclude_unset=True) for block in blocks]
    return inner in (texts, sent) or [inner] == sent or _only_wraps(inner, blocks)


def _says(text: str, data: Any) -> bool:
    try:
        return bool(text == data or json.loads(text) == data)
    except (ValueError, RecursionError):
        return False


def _has_more_digits(text: str) -> bool:
    """Whether it has a number that the structured content, being read as floats, has rounded."""
    return any(Decimal(each) != Decimal(repr(float(each))) for each in _FRACTION.findall(text))


def _payload(block: types.ContentBlock) -> str:
    """A block's text, or its base64."""
    holder = block.resource if isinstance(block, types.EmbeddedResource) else block
    return next((getattr(holder, n) for n in ("text", "data", "blob") if hasattr(holder, n)), "")


def _without(repeated: set[str], data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without(repeated, value) for key, value in data.items()}
    if isinstance(data, list):
        return [_without(repeated, item) for item in data]
    return "[given above]" if isinstance(data, str) and data in repeated else data


def _block_parts(block: types.ContentBlock) -> list[str | Media]:
    match block:
        case types.TextContent():
            return [block.text]
        case types.ImageContent():
            return [_decoded(block.data, block.mime_type)]
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return [f"[resource {resource.uri}]\n{resource.text}"]
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return [f"[resource {resource.uri}]", _decoded(resource.blob, resource.mime_type)]
        case types.ResourceLink():
            about = f" {block.description}" if block.description else ""
            return [f"[link to {block.name}: {block.uri}]{about}"]
    return [f"[{block.type} of type {getattr(block, 'mime_type', 'unknown')}, not shown]"]


def _decoded(encoded: str, media_type: str | None) -> str | Media:
    if not media_type or "/" not in media_type:
        media_type = "application/octet-stream"
    try:
        # Some servers send a data URL, break the lines, or leave out the padding.
        bare = "".join(encoded.rpartition(",")[2].split()).rstrip("=")
        data = base64.b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return f"[{media_type}, not shown, since it is not valid base64]"
    kind = media_type.partition(";")[0].strip().lower()
    if kind.startswith("text/") or kind.endswith(("json", "xml", "yaml")):
        return data.decode(errors="replace")
    return Media(media_type, data)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _shown(value: Any, redact: Redact) -> str:
    return "\n".join(map(str, _within_limit([value], redact)))


def _within_limit(parts: Sequence[Any], redact: Redact) -> list[str | Media]:
    """The media, and the rest as texts that hold no key and `MAX_RESULT` characters in all."""
    kept: list[str | Media] = []
    length = 0
    for part in parts:
        if isinstance(part, Media):
            kept.append(part)
            continue
        text, room = redact(_as_text(part)), MAX_RESULT - length
        length += len(text)
        if room > 0:
            kept.append(text[:room])
    if length > MAX_RESULT:
        kept.append(f"[Cut: {MAX_RESULT} of {length} characters. Ask for less.]")
    return kept
