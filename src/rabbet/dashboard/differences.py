"""Marks the words in which two texts differ, in a time that is bounded whatever their size."""

import re
from difflib import SequenceMatcher
from typing import Literal

Piece = tuple[Literal["same", "changed", "gap"], str]

_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
_MOST_PARTS = 600
"""Matching is slow, so more words than this are matched by lines, and more lines not at all."""
_CONTEXT, _LONGEST_CHANGE = 200, 4000


def differences(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    """Each text in pieces. The middle of a long piece is left out, and a gap says how much."""
    sides: tuple[list[Piece], list[Piece]] = ([], [])
    for is_same, *texts in _matched(before, after):
        for side, text in zip(sides, texts, strict=True):
            side += _shortened(is_same, text) if text else []
    return sides


def _matched(before: str, after: str) -> list[tuple[bool, str, str]]:
    a, b = _WORD.findall(before), _WORD.findall(after)
    head = _shared(a, b)
    tail = _shared(a[head:][::-1], b[head:][::-1])
    start, end = "".join(a[:head]), "".join(a[len(a) - tail :])
    a, b = a[head : len(a) - tail], b[head : len(b) - tail]
    if max(len(a), len(b)) > _MOST_PARTS:
        a, b = "".join(a).splitlines(keepends=True), "".join(b).splitlines(keepends=True)
    if max(len(a), len(b)) > _MOST_PARTS:
        a, b = ["".join(a)], ["".join(b)]
    middle: list[tuple[bool, str, str]] = []
    for tag, i, i_end, j, j_end in SequenceMatcher(str.isspace, a, b).get_opcodes():
        middle.append((tag == "equal", "".join(a[i:i_end]), "".join(b[j:j_end])))
    return [(True, start, start), *middle, (True, end, end)]


def _shared(a: list[str], b: list[str]) -> int:
    """How many words both begin with."""
    unlike = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(unlike, min(len(a), len(b)))


def _shortened(is_same: bool, text: str) -> list[Piece]:
    kind: Literal["same", "changed"] = "same" if is_same else "changed"
    kept = _CONTEXT if is_same else _LONGEST_CHANGE // 2
    if len(text) <= 3 * kept:
        return [(kind, text)]
    gap = f" … {len(text) - 2 * kept:,} {'unchanged' if is_same else 'more'} characters … "
    return [(kind, text[:kept]), ("gap", gap), (kind, text[-kept:])]
