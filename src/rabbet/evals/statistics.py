"""The statistics of evals: a pass rate, its interval, and a test of whether two runs differ.

They all count cases and not samples, because repeats of one case are not independent evidence.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction

SIGNIFICANCE = 0.05
EXACT_UP_TO = 1000
"""The most changed cases for the exact test. Beyond it, the normal curve is as good and quicker."""

_FINEST_SCALE = 60
_MOST_STEPS = 2_000_000
_Z = 1.959963984540054  # The normal quantile that leaves SIGNIFICANCE in the two tails.

Counts = tuple[int, int]
"""A case's passes and samples in one run."""


def pass_rate(cases: Iterable[Counts]) -> float | None:
    """The mean share of passes, from each case's (passes, samples). None if none has a sample."""
    # Summed exactly, so that a rate at a suite's minimum does not come out just under it.
    shares = [Fraction(passes, samples) for passes, samples in cases if samples]
    return float(sum(shares) / len(shares)) if shares else None


def wilson(rate: float, cases: int) -> tuple[float, float]:
    """The 95% Wilson score interval."""
    if not cases:
        return 0.0, 1.0
    weight = _Z * _Z / cases
    centre = (rate + weight / 2) / (1 + weight)
    half = _Z * math.sqrt((rate * (1 - rate) + weight / 4) / cases) / (1 + weight)
    return (0.0 if rate == 0 else centre - half), (1.0 if rate == 1 else centre + half)


def paired_p_value(differences: Iterable[int]) -> float:
    """The two-sided sign-flip test. Each difference is a case's passes in one run minus the other.

    If the runs are alike, each difference is as likely to have either sign. With one repeat, this
    is McNemar's exact test.
    """
    changed = [difference for difference in differences if difference]
    if len(changed) > EXACT_UP_TO:
        beyond = max(0, abs(sum(changed)) - math.gcd(*changed))  # Corrected for continuity.
        return math.erfc(beyond / math.sqrt(2 * sum(size * size for size in changed)))
    lesser_side = (sum(map(abs, changed)) - abs(sum(changed))) // 2
    # `chances[n]` is the probability that the differences with one given sign add up to n.
    chances = [1.0] + [0.0] * lesser_side
    for size in map(abs, changed):
        shifted = [0.0] * size + chances
        chances = [(left + taken) / 2 for left, taken in zip(chances, shifted, strict=False)]
    return min(1.0, 2 * sum(chances))


def change_p_value(cases: Sequence[tuple[Counts, Counts]]) -> float:
    """The two-sided p-value of the change in pass rate, from each case's counts before and after.

    With unequal repeats, a case's change in its share of passes is not symmetric: one sample
    against five mostly moves a little one way, and now and then far the other. Flipping signs then
    finds differences that are not there. Reshuffling each case's samples is exact, but takes
    repeats for evidence as good as cases. So the change must pass both tests.
    """
    if not cases:
        return 1.0
    samples = {count for case in cases for _, count in case}
    # Shares become whole numbers. Rounding them leaves both tests valid, and keeps them quick.
    scale = min(math.lcm(*samples), max(_FINEST_SCALE, *samples))
    changes = [_change(before, after, scale) for before, after in cases]
    unit = math.gcd(*changes) or 1
    flipped = paired_p_value(change // unit for change in changes)
    if all(before[1] == after[1] for before, after in cases):
        return flipped
    shuffles = [_shuffled(before, after, scale) for before, after in cases]
    return max(flipped, _p_value_of_sum(shuffles, sum(changes)))


def _change(before: Counts, after: Counts, scale: int) -> int:
    return round(scale * (Fraction(*after) - Fraction(*before)))


def _shuffled(before: Counts, after: Counts, scale: int) -> dict[int, float]:
    """The chance of each change, if a case's samples were dealt to the two runs at random."""
    passes, samples = before[0] + after[0], before[1] + after[1]
    chances: dict[int, float] = defaultdict(float)
    for dealt in range(max(0, passes - before[1]), min(passes, after[1]) + 1):
        ways = math.comb(after[1], dealt) * math.comb(before[1], passes - dealt)
        change = _change((passes - dealt, before[1]), (dealt, after[1]), scale)
        chances[change] += ways / math.comb(samples, passes)
    return chances


def _p_value_of_sum(terms: Sequence[dict[int, float]], seen: int) -> float:
    """Twice the chance that independent terms add up to `seen`, or to further from 0 that way."""
    sign = 1 if seen > 0 else -1
    sums, steps = {0: 1.0}, 0
    for term in sorted(terms, key=len):
        steps += len(sums) * len(term)
        if steps > _MOST_STEPS:
            return _normal_p_value(terms, seen)
        following: dict[int, float] = defaultdict(float)
        for value, chance in term.items():
            for total, so_far in sums.items():
                following[total + value] += so_far * chance
        sums = following
    return min(1.0, 2 * sum(p for total, p in sums.items() if sign * total >= sign * seen))


def _normal_p_value(terms: Sequence[dict[int, float]], seen: int) -> float:
    means = [sum(value * p for value, p in term.items()) for term in terms]
    squares = sum(value * value * p for term in terms for value, p in term.items())
    variance = squares - sum(mean * mean for mean in means)
    step = math.gcd(*(value - min(term) for term in terms for value in term))
    beyond = max(0.0, abs(seen - sum(means)) - step / 2)  # Corrected for continuity.
    return math.erfc(beyond / math.sqrt(2 * variance))
