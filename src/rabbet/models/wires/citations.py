"""Reading each API's citations into one form, with positions in the whole text of the reply.

A citation of an unexpected shape is left out, since it is not worth the loss of a paid reply.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from rabbet.models.codec import well_formed
from rabbet.models.messages import Citation
from rabbet.models.reasoning import objects_in

_Json = dict[str, Any]
_Span = tuple[int, int] | None
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)


def of_anthropic(blocks: list[_Json], text: str) -> Iterator[Citation]:
    """Each cited passage is a block of its own."""
    for block, span in _located(blocks, text):
        for each in objects_in(block.get("citations")):
            yield from _cited(each.get("url"), each.get("title"), each.get("cited_text"), span)


def of_responses(items: list[_Json], text: str) -> Iterator[Citation]:
    """Positions count from the start of each part of each message."""
    messages = (item for item in items if item.get("type") == "message")
    parts = (part for message in messages for part in objects_in(message.get("content")))
    for part, within in _located(parts, text):
        for each in objects_in(part.get("annotations")):
            yield from _cited(each.get("url"), each.get("title"), "", _span(each, within))


def of_chat(sources: list[_Json], text: str) -> Iterator[Citation]:
    for each in sources:
        span = _span(each, (0, len(text)))
        yield from _cited(each.get("url"), each.get("title"), each.get("content"), span)


def of_gemini(grounding: _Json, text: str) -> Iterator[Citation]:
    """A page that supports no passage is still a source of the reply."""
    pages = dict(
        enumerate(_web_page(each) for each in objects_in(grounding.get("groundingChunks")))
    )
    unused = dict(pages)
    for support in objects_in(grounding.get("groundingSupports")):
        indices, span = support.get("groundingChunkIndices"), _segment(support.get("segment"), text)
        for index in indices if isinstance(indices, list) else ():
            if isinstance(index, int) and (page := pages.get(index)):
                unused.pop(index, None)
                yield from _cited(page.get("uri"), page.get("title"), "", span)
    for page in unused.values():
        yield from _cited(page.get("uri"), page.get("title"), "", None)


def _web_page(chunk: _Json) -> _Json:
    return page if isinstance(page := chunk.get("web"), dict) else {}


def _segment(segment: Any, text: str) -> _Span:
    """Gemini counts bytes within one part, so its number only chooses among equal passages."""
    if not (isinstance(segment, dict) and (passage := _text(segment.get("text")))):
        return None
    offset = segment.get("startIndex")
    near = len(text.encode()[: offset if isinstance(offset, int) else 0].decode(errors="ignore"))
    found = (each.span() for each in re.finditer(re.escape(passage), text))
    return min(found, key=lambda span: abs(span[0] - near), default=None)


def _located(parts: Iterable[_Json], text: str) -> Iterator[tuple[_Json, _Span]]:
    """Each part, with where its text is. Blank lines may have been put between the parts."""
    end = 0
    for part in parts:
        own = _text(part.get("text"))
        if own and (start := text.find(own, end)) >= 0:
            end = start + len(own)
            yield part, (start, end)
        else:
            yield part, None


def _span(fields: _Json, within: _Span) -> _Span:
    start, end = fields.get("start_index"), fields.get("end_index")
    if not (within and isinstance(start, int) and isinstance(end, int)):
        return None
    first, last = within[0] + start, min(within[0] + end, within[1])
    return (first, last) if within[0] <= first < last else None


def _cited(url: Any, title: Any, quote: Any, span: _Span) -> Iterator[Citation]:
    # Programs make links of these, where an address such as `javascript:…` would be run.
    if _WEB_ADDRESS.match(url := _text(url)):
        yield Citation(url, _text(title), _text(quote), *(span or (None, None)))


def _text(value: Any) -> str:
    return well_formed(value) if isinstance(value, str) else ""
