"""A turn's tool calls, through the `wrap_tool` of each middleware."""

import inspect
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any

from msgspec import Struct

from rabbet.agent.checks import as_answer, in_middleware
from rabbet.agent.handoffs import Transfer
from rabbet.agent.middleware import EndTurn, Middleware, ToolRequest
from rabbet.agent.running import RunningTurn, middleware_scope
from rabbet.durable.call_results import result_text
from rabbet.durable.calls import Call, context_of
from rabbet.durable.wrapped_calls import Proceed
from rabbet.tools import SubmitTool, ToolError
from rabbet.values import as_json


class WrappedTools(Struct):
    middleware: Sequence[Middleware]
    collector: SubmitTool | None
    run: RunningTurn

    async def __call__(self, call: Call, make: Proceed) -> Any:
        call.tool.check(call.args)
        context, ends_turn = context_of(self.run.scope, call), False

        async def proceed(depth: int, request: ToolRequest) -> Any:
            nonlocal ends_turn
            if not isinstance(request, ToolRequest) or request.name != call.tool.name:
                raise TypeError("give `proceed` the call that wrap_tool got; its `args` may change")
            if depth == len(self.middleware):
                call.edit_progress = request.edit_progress
                return await make(as_json(request.args))
            try:
                onward = partial(proceed, depth + 1)
                result = await self.middleware[depth].wrap_tool(request, context, onward)
            except EndTurn as end:  # The middleware further out sees the output as a result.
                result, ends_turn = end.output, True
            return await result if inspect.iscoroutine(result) else result

        turn = self.run.turn
        counts = turn.count_of_calls(call.index), turn.count_of_refused(call.tool.name)
        request = ToolRequest(call.tool.name, deepcopy(call.args), call.agent or "", *counts)
        with in_middleware(middleware_scope(self.run.scope, self.run.note)):
            result = await proceed(0, request)
        if ends_turn:
            call.ends_turn = as_answer(result, self.collector)
        if isinstance(call.tool, Transfer) and not call.has_returned:
            # A result that is no error is what marks a hand-off in a conversation.
            raise ToolError(result_text(as_json(result)))
        return result
