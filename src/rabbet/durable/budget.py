"""Caps on what a run may use, and the meters that count towards them."""

from __future__ import annotations

import threading

from msgspec import Struct

from rabbet.events import Spend, Tokens
from rabbet.models import Usage, cost_of


class Budget(Struct, frozen=True, kw_only=True):
    """A cap on a run. It is checked before each model call, so calls in flight may overshoot it.

    Attributes:
        tokens: The most tokens to use, prompt and completion together.
        usd: The most dollars to spend. Every model of the run must then have a known price.
    """

    tokens: int | None = None
    usd: float | None = None

    def __post_init__(self) -> None:
        for name, cap in (("tokens", self.tokens), ("usd", self.usd)):
            if cap is not None and not cap >= 0:
                raise ValueError(f"a budget's {name} must be 0 or more, not {cap}")


class Meter:
    """Counts one run's model calls, for itself and for every run that it is part of."""

    __slots__ = ("_budget", "_chain", "_tokens", "_uncounted", "_unpriced", "_usd")

    # A sync tool may run an agent of its own on another thread.
    _lock = threading.Lock()

    def __init__(self, budget: Budget | None = None, parent: Meter | None = None) -> None:
        self._budget = budget
        self._chain: tuple[Meter, ...] = (parent, *parent._chain) if parent else ()
        self._tokens = Tokens()
        self._usd = Spend()
        self._unpriced: list[Usage] = []
        self._uncounted: Usage | None = None

    def charge(self, usage: Usage) -> None:
        """Count a request, and leave its price to be looked up when the cost is read."""
        with self._lock:
            for meter in self._count(usage):
                meter._unpriced.append(usage)

    def charge_priced(self, usage: Usage, cost: float | None) -> None:
        with self._lock:
            for meter in self._count(usage):
                meter._usd += Spend.of(usage.tokens, cost)

    def _count(self, usage: Usage) -> tuple[Meter, ...]:
        meters = (self, *self._chain)
        for meter in meters:
            meter._tokens += usage.tokens
            if not usage.counted:
                meter._uncounted = usage
        return meters

    def charge_unknown(self) -> None:
        """Count a request that was cut off before the server said what it had used."""
        with self._lock:
            for meter in (self, *self._chain):
                meter._usd += Spend(partial=True)

    def carry_over(self, spend: Spend) -> None:
        """Count what an earlier process spent, for this meter alone."""
        with self._lock:
            self._tokens += spend.tokens
            self._usd += spend

    @property
    def tokens(self) -> Tokens:
        return self._tokens

    @property
    def spend(self) -> Spend:
        """Prices are looked up only here, so a run whose cost nobody reads never loads them."""
        with self._lock:
            for usage in self._unpriced:
                self._usd += Spend.of(usage.tokens, cost_of(usage))
            self._unpriced.clear()
            return self._usd

    @property
    def needs_prices(self) -> bool:
        budgets = (meter._budget for meter in (self, *self._chain))
        return any(budget and budget.usd is not None for budget in budgets)

    def exhausted(self) -> str | None:
        """Why no further model call may be made, if none may."""
        for meter in (self, *self._chain):
            if meter._budget and (why := meter._over(meter._budget)):
                return why
        return None

    def _over(self, budget: Budget) -> str | None:
        if budget.tokens is not None and self._tokens.total >= budget.tokens:
            return f"the budget of {budget.tokens} tokens is spent: {self._tokens.total} were used"
        if budget.usd is not None and (usd := self.spend.usd) >= budget.usd:
            return f"the budget of ${budget.usd:g} is spent: ${usd:.4g} was used"
        if (usage := self._uncounted) and (budget.tokens, budget.usd) != (None, None):
            return (
                f"{usage.provider}/{usage.model} reports no token counts, so the budget cannot be "
                "kept: use a server that reports them, or drop the budget"
            )
        return None
