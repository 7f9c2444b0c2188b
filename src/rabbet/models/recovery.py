"""Retry and failover, as models that wrap other models. Each yields `Reset` between attempts."""

import asyncio
import random
from collections.abc import AsyncGenerator, Sequence

from rabbet.models.model import (
    Delta,
    Model,
    ModelError,
    Reply,
    Request,
    Reset,
    Settings,
    refusal_error,
)

LONGEST_BACKOFF = 8.0
LONGEST_WAIT = 120.0
"""If a server asks us to wait more seconds than this, the request is not retried."""
MOST_REFUSALS = 20
"""A request that meets so many rate limits while others get through will never be admitted."""


class RateLimited(ModelError):
    """A rate limit, for which the provider's callers wait together: see `pace.py`."""

    def __init__(self, refusal: ModelError, *, is_final: bool) -> None:
        super().__init__(
            str(refusal), "transient", retry_after=refusal.retry_after, usage=refusal.usage
        )
        self.is_final = is_final


class Retry:
    """Sends a request again after a transient error, waiting longer each time."""

    def __init__(
        self, model: Model, retries: int, backoff: float, own_settings: Settings | None = None
    ) -> None:
        self.name = model.name
        self.own_settings = own_settings
        self._model = model
        self._retries = retries
        self._backoff = backoff

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        attempts = Attempts(self._retries, self._backoff)
        while True:
            deltas = self._model.stream(request)
            try:
                async for delta in deltas:
                    yield delta
                return
            except ModelError as error:
                if (wait := attempts.wait_after(error)) is None:
                    raise
                reset = Reset(str(error), error.usage)
            finally:
                await deltas.aclose()
            yield reset
            await asyncio.sleep(wait)


class Attempts:
    """Counts the failures of one request."""

    def __init__(self, retries: int, backoff: float) -> None:
        self._retries = retries
        self._backoff = backoff
        self._failures = 0
        self._refusals = 0

    def wait_after(self, error: ModelError) -> float | None:
        """The seconds to wait before the next attempt, or None to give up."""
        if isinstance(error, RateLimited):  # The next attempt will wait for its turn.
            self._refusals += 1
            return None if error.is_final or self._refusals > MOST_REFUSALS + self._retries else 0
        self._failures += 1
        if error.trouble != "transient" or self._failures > self._retries:
            return None
        if error.retry_after is not None:
            return error.retry_after if error.retry_after <= LONGEST_WAIT else None
        return doubled(self._backoff, self._failures - 1)


def doubled(backoff: float, times: int) -> float:
    return min(backoff * 2.0 ** min(times, 32), LONGEST_BACKOFF) * random.uniform(0.75, 1)


class Failover:
    """Tries several models in order until one answers.

    Make one for each run: a model that has failed is not tried again at the run's later steps.
    """

    def __init__(self, models: Sequence[Model]) -> None:
        self.name = models[0].name
        self.models = models
        self._current = 0

    def __repr__(self) -> str:
        return f"<Model {', then '.join(model.name for model in self.models)}>"

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        reasons = []
        for position in range(self._current, len(self.models)):
            self._current = max(self._current, position)
            deltas = self.models[position].stream(request)
            has_next = position < len(self.models) - 1
            try:
                async for delta in deltas:
                    if isinstance(delta, Reply) and delta.finish_reason == "filtered" and has_next:
                        raise refusal_error(self.models[position].name, delta)
                    yield delta
                return
            except ModelError as error:
                reasons.append(str(error))
                if has_next:
                    reset = Reset(str(error), error.usage, failover=True)
                elif len(reasons) == 1:
                    raise
                else:
                    message = f"every model failed: {'; then '.join(reasons)}"
                    raise ModelError(message, error.trouble, usage=error.usage) from None
            finally:
                await deltas.aclose()
            yield reset
