"""`TagBudget`: middleware that limits what each value of a tag, such as each user, may spend."""

import asyncio
import math
import sys
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec.structs import replace

from rabbet.agent import Blocked, Budget, Middleware
from rabbet.agent.middleware import ProceedToModel
from rabbet.agent.runner import unpriced_message
from rabbet.arguments import check_type
from rabbet.durable.budget import Meter
from rabbet.durable.scope import Scope, current_scope
from rabbet.models import Delta, Reply, Request, Usage, cost_of
from rabbet.store import Store
from rabbet.store.current import store_for
from rabbet.store.recorder import current_recorder
from rabbet.store.spend_log import SpendLog
from rabbet.store.tags import one_tag
from rabbet.tools import Context

Period = Literal["minute", "hour", "day", "week", "month"]


class TagBudget(Middleware):
    """Blocks a turn once its tag has used up a budget: `TagBudget("user", usd=1, per="day")`.

    The spend is counted in the store, so all processes share it. It is checked at the start of a
    turn and before each step, so requests in flight may overshoot it.

    Args:
        tag: The name of the tag. Each of its values has a budget of its own.
        usd: The most dollars in a period. Every model must then have a known price.
        tokens: The most tokens in a period, prompt and completion together.
        per: The period, by the calendar in UTC. A week starts on Monday. None is for all time.
        store: Where the spend is counted. By default the run's own store, or else that of
            `record()`, RABBET_STORE, or the user's own. A run in any other store is blocked.
    """

    def __init__(
        self,
        tag: str,
        *,
        usd: float | None = None,
        tokens: int | None = None,
        per: Period | None = "day",
        store: str | Path | None = None,
    ) -> None:
        check_type("tag", tag, isinstance(tag, str), 'the name of a tag, such as "user"')
        check_type("store", store, isinstance(store, str | Path | None), "a path or a URL")
        for name, cap in (("usd", usd), ("tokens", tokens)):
            is_number = isinstance(cap, int | float | None) and not isinstance(cap, bool)
            check_type(name, cap, is_number, "a number")
        if usd is None and tokens is None:
            raise ValueError('give usd or tokens, as in TagBudget("user", usd=1, per="day")')
        if per is not None and per not in get_args(Period):
            periods = ", ".join(map(repr, get_args(Period)))
            raise ValueError(f"per cannot be {per!r:.40}: give {periods} or None")
        self.tag = one_tag({tag: ""})[0]
        self.budget = Budget(usd=usd, tokens=tokens)
        self.per, self.store = per, store

    def _scope_for(self, scope: Scope) -> Scope:
        """`wrap_model` sees no request of a delegate, guard or summary. A turn's log sees all."""
        if scope.log is None:
            store = store_for(scope, self.store)
            scope = replace(scope, store=store, log=SpendLog(store))
        # Under a budget, however large, every agent refuses a model that it could not count.
        endless = Budget(tokens=sys.maxsize, usd=None if self.budget.usd is None else math.inf)
        return replace(scope, meter=Meter(endless, scope.meter))

    async def check_input(self, text: str, context: Context[Any]) -> None:
        # Guards and summaries are paid for before the first step.
        await self._check(context)

    async def wrap_model(
        self, request: Request, context: Context[Any], proceed: ProceedToModel
    ) -> AsyncIterator[Delta]:
        await self._check(context)
        async for delta in proceed(request):
            if isinstance(delta, Reply):
                self._check_counted(delta.usage)
            yield delta

    async def _check(self, context: Context[Any]) -> None:
        if not (value := context.tags.get(self.tag)):
            raise Blocked(
                f"there is a budget for each {self.tag!r}, and this run has no such tag: start it "
                f"with tags={{{self.tag!r}: …}}"
            )
        store, recorder = self._store(), current_recorder()
        if recorder and recorder.store is store:
            await asyncio.to_thread(recorder.flush)
        start, end = _period(self.per) if self.per else (None, None)
        spent = await store.spent({self.tag: value}, start.timestamp() if start else 0)
        usd, tokens = self.budget.usd, self.budget.tokens
        # A sum of floats may fall just short of the sum that it stands for.
        if usd is not None and (spent.usd >= usd or math.isclose(spent.usd, usd)):
            cap, used = f"${usd:g}", f"${round(spent.usd, 6):g} was"
        elif tokens is not None and spent.tokens.total >= tokens:
            cap, used = f"{tokens} tokens", f"{spent.tokens.total} were"
        else:
            return
        each = f" per {self.per}" if self.per else ""
        again = f"; it starts again at {end:%Y-%m-%d %H:%M} UTC" if end else ""
        raise Blocked(
            f"the budget of {cap}{each} for {self.tag} {value!r} is spent: {used} used{again}"
        )

    def _store(self) -> Store:
        scope = current_scope.get()
        store = store_for(scope, self.store)
        if scope and isinstance(scope.store, Store) and scope.store is not store:
            raise Blocked(
                f"the budget for each {self.tag!r} is kept in {store!r}, but this run is counted "
                f"in {scope.store!r}: give both the same store"
            )
        return store

    def _check_counted(self, usage: Usage) -> None:
        """Only a reply shows which model a middleware chose, and whether its server counts."""
        model, has_cost = f"{usage.provider}/{usage.model}", usage.billed is not None
        if not usage.counted and not (has_cost and self.budget.tokens is None):
            raise Blocked(
                f"{model} reports no token counts, so the budget for each {self.tag!r} cannot be "
                "kept: use a server that reports them"
            )
        if self.budget.usd is not None and cost_of(usage) is None:
            raise Blocked(unpriced_message([model]))


def _period(per: Period) -> tuple[datetime, datetime]:
    """When the present one began, and when it ends."""
    minute = datetime.fromtimestamp(time.time() // 60 * 60, UTC)
    day = minute.replace(hour=0, minute=0)
    if per == "month":
        return day.replace(day=1), (day.replace(day=1) + timedelta(days=32)).replace(day=1)
    monday = day - timedelta(days=day.weekday())
    start = {"minute": minute, "hour": minute.replace(minute=0), "day": day, "week": monday}[per]
    return start, start + timedelta(**{f"{per}s": 1})
