"""The project's Markdown pages, and the code in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

_FENCED = re.compile(r"(?:`([^`\n]+)`:\n\n)?^(`{3,})(\w*)\n(.*?)^\2$", re.M | re.S)


class Block(NamedTuple):
    file: str | None
    """The name in code type, if one and a colon come just before the block."""
    language: str
    text: str
    line: int


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for found in _FENCED.finditer(text):
        yield Block(found[1], found[3], found[4], text.count("\n", 0, found.start(4)) + 1)


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))
