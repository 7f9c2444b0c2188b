"""Performing a `tool` node's visit: one call, with no model, made as an agent's calls are."""

from rabbet.durable.calls import Call, CallState, CountedAsFailed, TimedOut, explain, perform_calls
from rabbet.durable.facts import CallFact
from rabbet.durable.keys import VisitKey
from rabbet.durable.log import RunLog
from rabbet.durable.scope import Scope
from rabbet.durable.walk import Failed, Ok
from rabbet.flow.walk.visits import ToolVisit
from rabbet.runtime.perform.team import Team
from rabbet.values import Mismatch, normalised
from rabbet.values.display import as_text


async def perform_tool(visit: ToolVisit, team: Team, scope: Scope, log: RunLog) -> Ok | Failed:
    try:
        tool = team.python_tool(visit.tool)
    except LookupError as missing:
        return Failed("unavailable", str(missing), final=True, unfinished=True)
    # A crash loses nothing of a call that is safe to repeat and needs no yes, so it is spared
    # two writes.
    is_journalled = bool(tool.needs_approval) or not tool.idempotent
    key, state = visit.continues or visit.key, CallState()
    # In journals of format 1, each attempt has a call of its own.
    for candidate in dict.fromkeys([visit.key, key]) if is_journalled else ():
        if facts := [fact for fact in await log.recall(candidate) if isinstance(fact, CallFact)]:
            key = candidate
            for fact in facts:
                state.apply(fact)
            break

    async def note(*facts: CallFact) -> None:
        for fact in facts:
            state.apply(fact)
        if is_journalled:
            await log.write(facts)

    call = Call(
        tool=tool,
        args=visit.args,
        state=state,
        key=key,
        id=f"{log.run}:{key}",
        inside=VisitKey.parse(key).in_call(1),
        timeout=visit.timeout,
    )
    if not state.ended:
        await perform_calls([call], scope, note)
    if failure := _failure(call):
        return failure
    assert state.ended is not None
    if visit.output is None:
        return Ok(state.ended.result)
    if team.snapshot.tools[visit.tool].returns_json:
        return Ok(as_text(state.ended.result))
    try:
        return Ok(normalised(state.ended.result, visit.output))
    except Mismatch as wrong:
        return Failed("schema", f"{visit.tool} did not return its annotated type: {wrong}")


def _failure(call: Call) -> Failed | None:
    name, state = call.tool.name, call.state
    if state.decided and not state.decided.approved:
        return Failed("unavailable", f"{name} was not approved. {state.decided.reason}", final=True)
    if state.ended:
        why = state.ended.is_error and f"{name} failed: {state.ended.result}"
        return Failed("unavailable", why) if why else None
    assert call.unknown is not None
    if isinstance(call.unknown, TimedOut):
        return Failed("timeout", str(call.unknown), unfinished=True)
    if isinstance(call.unknown, CountedAsFailed):
        return Failed("unavailable", f"{name}: {call.unknown}", final=True, unfinished=True)
    return Failed("unavailable", f"{name} failed: {explain(call.unknown)}", unfinished=True)
