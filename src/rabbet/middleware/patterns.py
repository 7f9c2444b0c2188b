"""What `Redact` looks for. Each ready pattern takes time in proportion to the text's length."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise

from msgspec import Struct

Span = tuple[int, int]


class Pattern(Struct, frozen=True):
    regex: re.Pattern[str]
    label: str
    """What takes the place of a secret."""
    spans: Callable[[re.Match[str]], Iterable[Span]] = lambda match: [match.span()]
    """The secrets in a match, for those that have a check which no regex can make."""


_GAP = r"[\s.,/_*|\u00ad\u00b7\u200b-\u200d\u2010-\u2015\u2022\u2060\u2212\uff0d-]"
_ISSUED = re.compile(
    r"4\d{12}|3\d{13,14}|(?:5[06-8]|6\d)\d{11,13}|(?:2[2-7]|[3-6]\d|8[12]|97)\d{14,17}"
)
"""The first digits and the lengths that card networks use. Dates and timestamps have others."""
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


def _cards(match: re.Match[str]) -> Iterator[Span]:
    """Any groups in a row may be a card, since a date or an amount may stand beside it."""
    text, groups = match.string, [*re.compile(r"\d+").finditer(match.string, *match.span())]
    digits = [int(digit) for group in groups for digit in group[0]]
    written = "".join(map(str, digits))
    starts = [0, *accumulate(len(group[0]) for group in groups)]
    # Luhn's check doubles every second digit from the right, so there are two running sums.
    sums = [
        [0, *accumulate(_DOUBLED[d] if at % 2 == odd else d for at, d in enumerate(digits))]
        for odd in (0, 1)
    ]
    gaps = ["", *(text[a.end() : b.start()] for a, b in pairwise(groups))]
    for first, group in enumerate(groups):
        for last in range(first, len(groups)):
            start, end = starts[first], starts[last + 1]
            is_list = last > first and "," in gaps[last] and len(groups[last][0]) < 4
            if end - start > 19 or is_list:
                break
            if end - start < 13 or (sums[end % 2][end] - sums[end % 2][start]) % 10:
                continue
            if not _ISSUED.fullmatch(written, start, end):
                continue
            is_decimal = last - first < 2 and gaps[last] == "."
            if not (
                is_decimal or _are_decimals(groups[first : last + 1], gaps[first + 1 : last + 1])
            ):
                yield group.start(), groups[last].end()


def _are_decimals(groups: list[re.Match[str]], gaps: list[str]) -> bool:
    """Whether short groups have both points and other gaps between them, as a table's cells do."""
    return {"."} < set(gaps) and sum(len(group[0]) < 4 for group in groups) > 1


def _ibans(match: re.Match[str]) -> Iterator[Span]:
    """The words that follow an account's number look like more of it, so each end is tried."""
    for group in re.finditer(r"\w+", match[1]):
        code = re.sub(r"\W", "", match[1][: group.end()])
        if len(code) >= 15 and int("".join(str(int(c, 36)) for c in code[4:] + code[:4])) % 97 == 1:
            yield match.start(), match.start() + group.end()


# Scripts that put no space between words are left out, or an address would take in its sentence.
_LETTER = r"A-Za-z\u00c0-\u0dff\u1e00-\u1fff"
_EMAIL = (
    rf"[{_LETTER}0-9_][{_LETTER}0-9_.%+'-]{{0,63}}+"
    rf"@(?:[{_LETTER}0-9-]{{1,63}}+\.){{1,8}}[{_LETTER}]{{2,63}}"
)
_PHONE = (
    r"(?<![\w+])\+[1-9](?:[ .()\u00a0-]{0,2}+\d){7,14}(?!\d)"
    r"|(?<!\d)(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4}(?!\d)"
)
_IBAN = r"\b(?=([A-Za-z]{2}\d\d(?:[ \u00a0-]?[A-Za-z0-9]){11,30}))"

READY = {
    "card": Pattern(re.compile(rf"\d(?:{_GAP}{{0,8}}+\d){{12,}}"), "[card]", _cards),
    "email": Pattern(re.compile(_EMAIL), "[email]"),
    "iban": Pattern(re.compile(_IBAN, re.ASCII), "[iban]", _ibans),
    "phone": Pattern(re.compile(_PHONE), "[phone]"),
    "ssn": Pattern(re.compile(r"(?<!\d)\d{3}[ -]\d\d[ -]\d{4}(?!\d)"), "[ssn]"),
}


def replaced(patterns: Iterable[Pattern], text: str, start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` with a label in each secret's place. Secrets that overlap become one."""
    end = len(text) if end is None else end
    found = [
        (first, last, pattern.label)
        for pattern in patterns
        for match in pattern.regex.finditer(text, start)
        for first, last in pattern.spans(match)
        if first < min(last, end)
    ]
    parts = []
    for first, last, label in sorted(found, key=lambda each: (each[0], -each[1])):
        if first >= start:
            parts += [text[start:first], label]
        start = max(start, last)
    return "".join([*parts, text[start:end]])
