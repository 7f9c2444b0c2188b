"""Ordering a few texts by how well they match a query: by words, by meaning, or by both.

The databases' own searches differ from each other, and neither splits Chinese, Japanese or Thai.
One user's memories are few enough to be read whole, so this serves both.
"""

import math
import operator
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

# The marks that writers often leave out: Latin, Greek and Cyrillic accents, and Semitic vowels.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652]")
_HAN = "\u3400-\u9fff\U00020000-\U000323af"
_UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af{_HAN}"
_PREFIXED = "\u05d0-\u05ea\u0621-\u06d3"
"""Hebrew and Arabic, which join articles and prepositions to the front of a word."""
_RUNS = re.compile(f"([{_UNSPACED}]+)|([{_PREFIXED}]+)|([^ {_UNSPACED}{_PREFIXED}]+)")
_SIGN = re.compile(r"[^\w ]|_")
_SHORTEST_STEM = 4


def by_words(query: str, texts: Sequence[str]) -> list[int]:
    """The places of the texts that share a word with the query. Rare words count for more."""
    folded = [_fold(text) for text in texts]
    scores: dict[int, float] = defaultdict(float)
    for forms in dict.fromkeys(_terms(_fold(query))):
        having = [at for at, text in enumerate(folded) if any(form in text for form in forms)]
        for at in having:
            scores[at] += math.log(1 + len(texts) / len(having))
    return sorted(scores, key=lambda at: (-scores[at], at))


def by_meaning(query: Sequence[float], vectors: Sequence[Sequence[float]]) -> list[int]:
    """The places of all the vectors, by their cosine with the query's."""
    scores = [sum(map(operator.mul, query, each)) / (math.hypot(*each) or 1) for each in vectors]
    return sorted(range(len(vectors)), key=lambda at: -scores[at])


def merged(*orders: Sequence[int]) -> list[int]:
    """One order from several, by the sum of reciprocal ranks. The first settles a tie."""
    scores: dict[int, float] = defaultdict(float)
    for order in orders:
        for rank, at in enumerate(order, 1):
            scores[at] += 1 / rank
    return sorted(scores, key=lambda at: -scores[at])


def _fold(text: str) -> str:
    """Without case, accents and punctuation, and with a space on each side of each word."""
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    # To `re`, a vowel sign of Hindi or Thai is no part of a word.
    words = _SIGN.sub(
        lambda sign: sign[0] if unicodedata.category(sign[0])[0] == "M" else " ",
        unicodedata.normalize("NFC", bare),
    )
    return f" {' '.join(run[0] for run in _RUNS.finditer(words))} "


def _terms(query: str) -> Iterator[tuple[str, ...]]:
    """For each word, or each piece of one, the texts that count as a match."""
    for unspaced, prefixed, word in _RUNS.findall(query):
        if not word:
            run, size = (unspaced, 2) if unspaced else (prefixed, 3)
            yield from ((run[at : at + size],) for at in range(max(1, len(run) - size + 1)))
            yield from ((each,) for each in re.findall(f"[{_HAN}]", run))
            continue
        stem = word.removesuffix("s") if len(word) >= _SHORTEST_STEM else word
        yield f" {stem} ", f" {stem}s "
        if len(stem) >= _SHORTEST_STEM and stem.isalpha():  # Its ending may differ.
            yield (f" {stem[: max(_SHORTEST_STEM, len(stem) - 2)]}",)
