"""One request to a model, through the `wrap_model` of each middleware."""

import inspect
import os
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing
from typing import Any

from msgspec.structs import replace

from rabbet.agent.checks import as_answer, in_middleware
from rabbet.agent.middleware import EndTurn, Middleware
from rabbet.agent.running import RunningTurn, middleware_scope
from rabbet.durable.calls import context_of
from rabbet.models import (
    AssistantMessage,
    Call,
    Delta,
    Model,
    ModelError,
    Reply,
    Request,
    Reset,
    Text,
    Usage,
    resolve_model,
)
from rabbet.models.messages import without_positions
from rabbet.tools import SubmitTool

FREE = Usage("rabbet", "middleware", billed=0.0)


def own_reply(answer: str, collector: SubmitTool | None) -> Reply:
    """The reply that stands for an `EndTurn`, so that its output is checked like a model's."""
    if collector is None:
        return Reply(AssistantMessage(answer), FREE, "stop")
    call = Call(f"call_{os.urandom(8).hex()}", collector.tool.name, answer)
    return Reply(AssistantMessage("", (call,)), FREE, "tool_calls")


class WrappedModel:
    """It serves one request, and afterwards says what the middleware made of it."""

    def __init__(
        self,
        middleware: Sequence[Middleware],
        model: Model,
        collector: SubmitTool | None,
        run: RunningTurn,
    ) -> None:
        self.sent: Request | None = None
        """The last request that reached a model."""
        self.is_waiting = False
        """Whether a model is at work on it."""
        self.dropped: list[Usage] = []
        """What was paid for, and has not come out of the middleware."""
        self._middleware = middleware
        self._model = model
        self._collector = collector
        self._run = run
        self._opened = AsyncExitStack()
        self._written: list[str] = []
        """The texts of the models' own replies."""

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        """The reply comes only when every middleware has returned, since one may yet block it."""
        scope = middleware_scope(self._run.scope, self._run.note)
        reply, shown = None, list[str]()
        async with self._opened:
            deltas = self._proceed(0, request, self._model)
            while True:
                try:
                    with in_middleware(scope):
                        delta = await anext(deltas, None)
                except ModelError as error:
                    self._passed_on(error.usage)
                    raise
                if delta is None:
                    break
                if isinstance(delta, Reply):
                    reply = delta
                    continue
                if isinstance(delta, Reset):
                    self._passed_on(delta.usage)
                    shown.clear()
                elif isinstance(delta, Text):
                    shown.append(delta.text)
                yield delta
        if reply is None:
            raise TypeError("a middleware's wrap_model must yield the `Reply` that it gets")
        if not reply.message.text.startswith(text := "".join(shown)):
            yield Reset("a middleware changed the reply")
            text = ""
        if rest := reply.message.text[len(text) :]:
            yield Text(rest)
        if reply.message.citations and self._has_moved(reply.message.text):
            cited = without_positions(reply.message.citations)
            reply = replace(reply, message=replace(reply.message, citations=cited))
        self._passed_on(reply.usage)
        yield reply

    def _has_moved(self, text: str) -> bool:
        """Whether a middleware has done more to a model's text than add to its end."""
        return bool(self._written) and not text.startswith(tuple(self._written))

    def _passed_on(self, usage: Usage | None) -> None:
        if usage in self.dropped:
            self.dropped.remove(usage)

    def _proceed(self, depth: int, request: Request, model: Model) -> AsyncIterator[Delta]:
        is_last = depth == len(self._middleware)
        deltas = self._ask(request, model) if is_last else self._wrap(depth, request, model)
        # A middleware that leaves its loop early does not close what it was reading.
        self._opened.push_async_callback(deltas.aclose)
        return deltas

    async def _wrap(
        self, depth: int, request: Request, inner: Model
    ) -> AsyncGenerator[Delta, None]:
        def proceed(request: Request, model: str | Model | None = None) -> AsyncIterator[Delta]:
            return self._proceed(depth + 1, request, resolve_model(model) if model else inner)

        middleware = self._middleware[depth]
        try:
            deltas: Any = middleware.wrap_model(request, context_of(self._run.scope), proceed)
            deltas = await deltas if inspect.isawaitable(deltas) else deltas
            if not hasattr(deltas, "aclose"):
                raise TypeError(_must_yield(middleware))
            async with aclosing(deltas):
                async for delta in deltas:
                    if not isinstance(delta, Delta):
                        raise TypeError(_must_yield(middleware))
                    yield delta
        except EndTurn as end:
            yield own_reply(as_answer(end.output, self._collector), self._collector)

    async def _ask(self, request: Request, model: Model) -> AsyncGenerator[Delta, None]:
        self._run.check_may_ask()
        self.sent, self.is_waiting = request, True
        try:
            async with aclosing(model.stream(request)) as deltas:
                async for delta in deltas:
                    self.is_waiting = not isinstance(delta, Reply)
                    if isinstance(delta, Reply):
                        self._written.append(delta.message.text)
                    if isinstance(delta, Reply | Reset) and delta.usage:
                        self.dropped.append(delta.usage)
                    yield delta
        except ModelError as error:
            self.is_waiting = False
            self.dropped += filter(None, [error.usage])
            raise


def _must_yield(middleware: Middleware) -> str:
    return (
        f"{type(middleware).__name__}.wrap_model must be an async generator of what `proceed` "
        "yields: write `async for delta in proceed(request): yield delta`"
    )
