"""Pass-or-fail metrics on how the target worked: its tool calls, tokens, cost and time.

What other metrics use, such as a judge's tokens, is not counted.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from rabbet.evals.metrics.metric import Grade, Metric, Trial, pass_unless
from rabbet.tools import SUBMIT_TOOL


class tools(Metric):
    """Passes if the model called the right tools.

    Args:
        *called: The tools that must be called, each at least as often as it is named.
        never: The tools that must not be called.
        in_order: Whether the calls of `called` must come in that order. Others may come between.
        only: Whether to fail on any tool that is not in `called`. `submit` is always allowed.
    """

    name = "tools"

    def __init__(
        self, *called: str, never: Sequence[str] = (), in_order: bool = False, only: bool = False
    ) -> None:
        if not (called or never or only):
            raise ValueError("`tools` checks nothing: name a tool, or set `never` or `only`")
        self._called = called
        self._never = [never] if isinstance(never, str) else never
        self._in_order = in_order
        self._only = only

    async def grade(self, trial: Trial) -> Grade:
        return pass_unless(self._failures([call.name for call in trial.calls]))

    def _failures(self, made: list[str]) -> Iterator[str]:
        missing = Counter(self._called) - Counter(made)
        for name in missing:
            yield f"{name} was not called{' often enough' if name in made else ''}"
        for name in dict.fromkeys(made):
            if name in self._never or (self._only and name not in (*self._called, SUBMIT_TOOL)):
                yield f"{name} was called"
        later = iter(made)
        if self._in_order and not missing and not all(name in later for name in self._called):
            yield f"the calls came as {', '.join(made)}, not as {', '.join(self._called)}"


class _Limit(Metric):
    form: str

    def __init__(self, limit: float) -> None:
        if not limit >= 0:
            raise ValueError(f"{self.name} must be 0 or more, not {limit}")
        self._limit = limit

    def _within(self, used: float) -> Grade:
        over = f"{self.form.format(used)} is over the limit of {self.form.format(self._limit)}"
        return pass_unless([over] if used > self._limit else [])


class max_tokens(_Limit):
    """Passes if the target stayed within a number of tokens.

    The case is an error if the server reports no token counts.

    Args:
        limit: The most tokens, prompt and completion together.
    """

    name, form = "max-tokens", "{:,} tokens"

    async def grade(self, trial: Trial) -> Grade:
        if trial.spend.partial and not trial.spend.tokens.total:
            raise LookupError("the server reports no token counts")
        return self._within(trial.spend.tokens.total)


class max_usd(_Limit):
    """Passes if the target stayed within a cost.

    The case is an error if a model's price is unknown, unless the known cost is already over.

    Args:
        limit: The highest cost, in US dollars.
    """

    name, form = "max-usd", "${:.4g}"

    async def grade(self, trial: Trial) -> Grade:
        grade = self._within(trial.spend.usd)
        if grade.passed and trial.spend.partial:
            raise LookupError(
                "the model's price is unknown: give it with rabbet.models.set_price() or "
                "RABBET_PRICES"
            )
        return grade


class max_time(_Limit):
    """Passes if the target finished in time. Unlike the suite's `timeout`, it stops nothing.

    Args:
        limit: The longest time, in seconds.
    """

    name, form = "max-time", "{:.4g} s"

    async def grade(self, trial: Trial) -> Grade:
        return self._within(trial.duration / 1000)
