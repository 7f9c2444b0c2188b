"""Finding an expected text in an answer, where no part of a longer number counts."""

import re
from decimal import Decimal, InvalidOperation

_MINUS = "-\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}\N{FIGURE DASH}"
_MINUS += "\N{FULLWIDTH HYPHEN-MINUS}\N{SMALL HYPHEN-MINUS}"
_CURRENCY = "$\N{CENT SIGN}-\N{YEN SIGN}\N{EURO-CURRENCY SIGN}-\N{BITCOIN SIGN}"
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_JOINERS = ".,:/_'\N{RIGHT SINGLE QUOTATION MARK}\N{FRACTION SLASH}^"
_JOINERS += "\N{MIDDLE DOT}\N{ARABIC DECIMAL SEPARATOR}\N{ARABIC THOUSANDS SEPARATOR}"
_SCALES = r"(?i:hundred|thousand|[mb]illion|trillion|lakh|crore|dozen|[mbt]n)s?\b"
_NUMBER = re.compile(
    rf"""
    (?P<minus>
        (?: (?<![\w%){_MINUS}]) [{_MINUS}] | \b (?i:minus|negative) [{_SPACES}] ) [*`]{{0,3}}
        (?: (?i:[a-z]{{0,2}} \\? [{_CURRENCY}] | usd | eur | gbp) [{_SPACES}]? )?
    )?
    (?P<digits>
        (?: \\[dt]?frac \{{ \d+ \}}\{{ \d+ \}} | 0x[\da-fA-F]+
          | \d{{1,3}} (?:[{_SPACES}] \d{{3}} (?!\d))+ | (?<![\w.]) \.\d+ | \d+ )
        (?: (?: [{_JOINERS}] | \{{[,.]\}} | ,?\\[,!] | \^\{{?[{_MINUS}]? ) \d+ )*
        (?: [eE] [+{_MINUS}]? \d+ )?
        (?: ⁻?[²³¹⁰⁴-⁹]+ | [{_SPACES}]? [¼-¾⅐-⅞百千万萬亿億] | [{_SPACES}] \d/\d\d? (?![\d/])
          | [kKmMbB]\b | [\s-]? {_SCALES} )?
    )""",
    re.VERBOSE,
)
_SEVERAL = re.compile(r"\d+(,\d+)+,(\d\d?|\d{4,})|\d+/\d+/\d+")
"""A list or a date, whose parts are numbers by themselves."""
_HAS_SPELLINGS = re.compile(r"-\d+(\.\d+)?|-?\d+(\.\d+)?e[-+]?\d+")
"""A minus sign and an exponent can be written in several ways, so such a number counts by value."""


def stands_in(text: str, wanted: str) -> bool:
    """Whether `wanted` is in the text at a place where neither of its ends cuts a number."""
    numbers = [each for each in _NUMBER.finditer(text) if not _SEVERAL.fullmatch(each[0])]
    if _HAS_SPELLINGS.fullmatch(wanted):
        return any(_is_worth(each, wanted) for each in numbers)
    cuts = {at: each for each in numbers for at in range(each.start() + 1, each.end())}
    start = -1
    while (start := text.find(wanted, start + 1)) >= 0:
        end = start + len(wanted)
        if _splits_digits(text, start) or start in cuts:
            continue
        if _only_zeros_follow(cuts[end], end) if end in cuts else not _splits_digits(text, end):
            return True
    return False


def _splits_digits(text: str, at: int) -> bool:
    return 0 < at < len(text) and text[at - 1 : at + 1].isdecimal()


def _only_zeros_follow(number: re.Match[str], at: int) -> bool:
    """Whether the rest of the number leaves its value as it is, as in 42.00 and 3.10."""
    found, rest = number.string[number.start() : at], number.string[at : number.end()]
    has_fraction = re.fullmatch(r"[^.eE]*\.\d+", found)
    return bool(re.fullmatch("0+" if has_fraction else r"\.0+|,00?", rest))


def _is_worth(number: re.Match[str], wanted: str) -> bool:
    try:
        return Decimal(("-" if number["minus"] else "") + number["digits"]) == Decimal(wanted)
    except InvalidOperation:
        return False
