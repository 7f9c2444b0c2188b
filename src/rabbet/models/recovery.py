"""Retry and failover, as models that wrap other models. Each yields `Reset` between attempts."""

import asyncio
import random
from collections.abc import AsyncGenerator, Sequence

from rabbet.models.model import Delta, Model, ModelError, Reply, Request, Reset, refusal_error

LONGEST_BACKOFF = 8.0
LONGEST_WAIT = 120.0
"""If a server asks us to wait more seconds than this, the request is not retried."""


class Retry:
    """Sends a request again after a transient error, waiting longer each time."""

    def __init__(self, model: Model, retries: int, backoff: float) -> None:
        self.name = model.name
        self._model = model
        self._retries = retries
        self._backoff = backoff

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        for attempt in range(self._retries + 1):
            deltas = self._model.stream(request)
            try:
                async for delta in deltas:
                    yield delta
                return
            except ModelError as error:
                if (wait := retry_delay(error, attempt, self._retries, self._backoff)) is None:
                    raise
                reset = Reset(str(error), error.usage)
            finally:
                await deltas.aclose()
            yield reset
            await asyncio.sleep(wait)


def retry_delay(error: ModelError, attempt: int, retries: int, backoff: float) -> float | None:
    """The seconds to wait after a failed attempt, or None to give up. Attempts count from 0."""
    if error.trouble != "transient" or attempt >= retries:
        return None
    if error.retry_after is not None:
        return error.retry_after if error.retry_after <= LONGEST_WAIT else None
    return min(backoff * 2.0 ** min(attempt, 32), LONGEST_BACKOFF) * random.uniform(0.75, 1)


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
