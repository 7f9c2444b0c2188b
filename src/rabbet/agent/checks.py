"""Running the middleware's checks of a turn's input and output."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.conversations import Conversations
from rabbet.agent.definition import AgentDefinition
from rabbet.agent.facts import Consulted, OutputChecked
from rabbet.agent.handoffs import middleware_of, route_of
from rabbet.agent.middleware import Middleware, TryAgain, defines
from rabbet.agent.report import cause_of
from rabbet.agent.result import AgentError
from rabbet.agent.running import RunningTurn, middleware_scope
from rabbet.agent.turn import WITHHELD
from rabbet.durable.approvals import call_back
from rabbet.durable.calls import Note, context_of
from rabbet.durable.scope import Scope, current_scope
from rabbet.errors import Blocked, StoreError
from rabbet.events import Failure
from rabbet.models import Message, UserMessage
from rabbet.tools import SubmitTool, ToolError
from rabbet.tools.submit import submission


class CheckedInput(Struct):
    message: UserMessage
    """If there is an `error`, this holds nothing of the user's."""
    checked_by: tuple[str, ...] = ()
    """The agents, besides the one that was prompted, whose middleware has checked it."""
    used: list[Consulted] = []
    """What the checks cost. The turn has not begun, so the caller notes it."""
    error: Exception | None = None

    @property
    def failure(self) -> Failure | None:
        return None if self.error is None else Failure(*cause_of(self.error))


def scope_under(agent: AgentDefinition, scope: Scope) -> Scope:
    """The scope as the middleware of the agent, and of those that it may hand off to, wants it."""
    for each in middleware_of(agent.team):
        scope = each._scope_for(scope)
    return scope


async def check_input(
    agent: AgentDefinition,
    message: UserMessage,
    scope: Scope,
    earlier: Sequence[Message] = (),
    conversation: tuple[Conversations, str] | None = None,
) -> CheckedInput:
    """The message as it may be stored, by the agent that its conversation has been handed to."""
    checked, route, scope = CheckedInput(message), [agent], scope_under(agent, scope)

    async def note(fact: Consulted) -> None:
        checked.used.append(fact)

    if any(defines(each, "check_input") for each in middleware_of(agent.team[1:])):
        stored = await conversation[0].load(conversation[1]) if conversation else ()
        route = route_of(agent, [*earlier, *stored])
        checked.checked_by = tuple(each.name for each in route[1:])
    try:
        text = await checked_text(middleware_of(route), message.text, scope, note)
        checked.message = replace(message, text=text)
    except StoreError:
        raise
    except Exception as error:
        checked.message, checked.error = UserMessage(WITHHELD), error
    return checked


async def checked_text(
    middleware: Sequence[Middleware], text: str, scope: Scope, note: Note
) -> str:
    for each in middleware:
        if not defines(each, "check_input"):
            continue
        try:
            with in_middleware(middleware_scope(scope, note)):
                given = await call_back(each.check_input, text, context_of(scope))
        except TryAgain as refusal:  # There is no model to tell.
            raise Blocked(str(refusal)) from None
        if not isinstance(given, str | None):
            raise TypeError(
                f"{type(each).__name__}.check_input gave {type(given).__name__}: return the text "
                "to use, or raise Blocked"
            )
        text = text if given is None else given
    return text


async def check_output(
    middleware: Sequence[Middleware], output: Any, collector: SubmitTool | None, run: RunningTurn
) -> Any:
    """The output to use. It is journalled, so that a resume does not check it again."""
    scope, kind = middleware_scope(run.scope, run.note), type(output)
    before = _comparable(output, collector)
    for each in reversed(middleware):
        with in_middleware(scope):
            given = await call_back(each.check_output, output, context_of(run.scope))
        output = output if given is None else given
    changed = None
    if _comparable(output, collector) != before:
        changed = as_answer(output, collector)
        # A class of the user's has validated itself, and may not bear that twice.
        if collector and (type(output) is not kind or kind.__module__ == "builtins"):
            output = await _validated(changed, collector)
    await run.note(OutputChecked(run.scope.key, changed))
    return output


def as_answer(output: Any, collector: SubmitTool | None) -> str:
    """A middleware's output as a model would have written it: text, or a call's arguments."""
    if collector:
        return msgspec.json.encode(submission(output, collector.type)).decode()
    if not isinstance(output, str):
        raise TypeError(
            f"a middleware gave {type(output).__name__} as the output of an agent that answers in "
            "text: give a string, or give the agent an `output` type"
        )
    return output


def _comparable(output: Any, collector: SubmitTool | None) -> object:
    try:
        return as_answer(output, collector)
    except ValueError:  # A validator made something of it that JSON cannot hold.
        return id(output)


async def _validated(arguments: str, collector: SubmitTool) -> Any:
    try:
        return await collector.answer(arguments, is_new=True)
    except ToolError as refusal:
        raise TypeError(f"check_output gave a value that is not of the type: {refusal}") from None


@contextmanager
def in_middleware(scope: Scope) -> Iterator[None]:
    """Wraps the user's code. `scope` is for the agents that it runs."""
    outer = current_scope.set(scope)
    try:
        yield
    except AgentError as error:
        if error.kind in ("blocked", "budget"):
            raise
        # Under its own kind, the failure would be held against the turn's model, and retried.
        raise AgentError("unavailable", f"an agent in a middleware failed: {error}") from error
    finally:
        current_scope.reset(outer)
