"""Finding the name that a misspelt one probably meant, for "did you mean" messages."""

import heapq
from collections.abc import Iterable

_SHORTLIST = 12
_LONGEST = 100


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The known name that is most like `name`, or None if none is close.

    Args:
        name: The name that was not found.
        names: The names that exist.
    """
    from difflib import get_close_matches

    wanted = name[:_LONGEST].lower()
    known = {each[:_LONGEST].lower(): each for each in names}
    pairs = {wanted[at : at + 2] for at in range(len(wanted) - 1)}

    def likeness(other: str) -> int:
        return 2 * sum(map(other.__contains__, pairs)) - abs(len(other) - len(wanted))

    # difflib is too slow for thousands of names, so it only judges a cheap shortlist.
    close = get_close_matches(wanted, heapq.nlargest(_SHORTLIST, known, key=likeness), n=1)
    return known[close[0]] if close else None
