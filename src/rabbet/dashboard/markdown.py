"""Markdown from a model as HTML that runs nothing and fetches nothing."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from rabbet.values.display import visible

_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "softbreak"}

MOST_BRACKETS, MOST_CELLS = 1000, 20_000
"""The parser looks far ahead at each `[`, and fills each short row of a table with cells."""


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_ADDRESS.match(url))


# A link's definition would be text that the page hides. Prompts indent lines that are no code.
_parser = _Parser("js-default", {"html": False, "breaks": True, "maxNesting": 20})
_parser.disable(["reference", "code"])


@lru_cache(maxsize=256)  # A live page is drawn again at each change.
def markdown_html(text: str) -> Markup | None:
    """The text as HTML, or None if it has no markup, or so much that parsing would be slow."""
    lines = text.split("\n")
    cells = len(lines) * max(line.count("|") for line in lines)
    if text.count("[") > MOST_BRACKETS or cells > MOST_CELLS:
        return None
    tokens = _parser.parse(text)
    if all(token.type in _PLAIN for token in _all_of(tokens)):
        return None
    for token in tokens:
        token.children = token.children and list(_without_images(token.children))
    for token in _all_of(tokens):
        _fit_to_page(token)
    # An entity such as `&#x202e;` has become its character by now.
    return Markup(visible(_parser.renderer.render(tokens, _parser.options, {})))


def _all_of(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from token.children or ()


def _without_images(tokens: Sequence[Token]) -> Iterator[Token]:
    """An image becomes a link, since fetching it would tell its host what its address says."""
    is_in_link = False
    for token in tokens:
        if token.type in ("link_open", "link_close"):
            is_in_link = token.type == "link_open"
        if token.type != "image":
            yield token
            continue
        label = Token("text", "", 0, content=f"[image: {token.content or token.attrs['src']}]")
        if is_in_link:
            yield label
        else:
            yield Token("link_open", "a", 1, attrs={"href": token.attrs["src"]})
            yield from (label, Token("link_close", "a", -1))


def _fit_to_page(token: Token) -> None:
    if token.type == "link_open":
        href = token.attrs["href"]
        token.attrs = {"href": href, "title": href, "target": "_blank", "rel": "noreferrer"}
    elif token.type in ("heading_open", "heading_close"):  # They rank below the page's own.
        token.tag = f"h{min(int(token.tag[1]) + 3, 6)}"
    elif style := token.attrs.pop("style", None):  # A column's alignment. No style may be inline.
        token.attrs["class"] = str(style).replace("text-align:", "to-")
