"""The nodes that do one thing. Each asks for visits, and returns its output."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from rabbet.flow.nodes import (
    AGENT_TIMEOUT,
    Address,
    AgentNode,
    AskNode,
    CheckNode,
    CommitNode,
    Option,
    ToolNode,
    ValueNode,
    WaitNode,
)
from rabbet.flow.walk import prompts
from rabbet.flow.walk.endings import NodeFailed
from rabbet.flow.walk.frame import Frame
from rabbet.flow.walk.machine import Conversation, SetAside, Steps
from rabbet.flow.walk.questions import fallback
from rabbet.flow.walk.visits import (
    AgentVisit,
    AskVisit,
    CheckVisit,
    CommitVisit,
    Failed,
    Forgotten,
    Ok,
    Question,
    ToolVisit,
    WaitVisit,
)
from rabbet.values import narrowed
from rabbet.values.display import as_text
from rabbet.values.nones import with_nones


def agent(node: AgentNode, frame: Frame, path: str) -> Steps[Any]:
    name = node.agents[0]
    if node.agent_from:
        [name] = yield from frame.need(path, node.agent_from)
    conversation = Conversation()
    if node.memory:
        conversation = frame.memories[node.memory].setdefault(name, conversation)
    ledger = frame.ledgers[node.verdict] if node.verdict else None

    numbers, task, failure = itertools.count(1), "", None
    while True:
        yield conversation
        try:
            task = task or prompts.prompt(node, (yield from frame.read(path, node.reads)), ledger)
            visit = AgentVisit(
                key="",
                path=path,
                copy=frame.copy,
                agent=name,
                prompt=prompts.after_failure(node, failure, task) if failure else task,
                output=node.output,
                ledger=ledger.open if ledger else None,
                model=node.model or frame.model,
                settings=node.settings,
                timeout=frame.rules.timeout or node.timeout or frame.timeout or AGENT_TIMEOUT,
            )
            keys = (frame.key(path, number) for number in numbers)
            key, outcome = yield from _attempts(node, visit, task, conversation, keys)
        finally:
            frame.rules.machine.release(conversation)
        if isinstance(outcome, Ok):
            return ledger.record(node.id, outcome.value) if ledger else outcome.value
        # The run failed here, and a resume will bring it back with fresh retries.
        yield SetAside(key)
        failure = outcome if conversation.turns else None


def _attempts(
    node: AgentNode, visit: AgentVisit, task: str, conversation: Conversation, keys: Iterator[str]
) -> Steps[tuple[str, Ok | Failed]]:
    """The last attempt's key and outcome. A failure is raised, unless a resume forgot it."""
    prompt, retries_left = visit.prompt, node.retry
    while True:
        key = next(keys)
        fed = yield replace(visit, key=key, prompt=prompt, earlier=conversation.turns)
        outcome = fed.outcome if isinstance(fed, Forgotten) else fed
        # Once a tool has run, starting over would let the model run it again.
        timed_out_idle = (
            isinstance(outcome, Failed) and outcome.kind == "timeout" and not outcome.unfinished
        )
        starts_over = timed_out_idle and not node.memory
        conversation.turns = () if starts_over else (*conversation.turns, key)
        if not isinstance(fed, Failed):
            return key, outcome
        if not retries_left or fed.kind not in ("provider", "timeout", "schema", "no-tool"):
            raise NodeFailed(fed.kind, fed.message, key)
        prompt = task if starts_over else prompts.after_failure(node, fed)
        retries_left -= 1


def tool(node: ToolNode, frame: Frame, path: str) -> Steps[Any]:
    values = yield from frame.arguments(path, node.args, node.defaults)
    for name in node.with_nones.keys() & values.keys():
        values[name] = with_nones(values[name], node.args[name].type, node.with_nones[name])
    args = {
        name: value if (wanted := node.parameters[name]) is None else narrowed(value, wanted)
        for name, value in values.items()
    }

    def visit(key: str) -> ToolVisit:
        return ToolVisit(
            key=key,
            path=path,
            copy=frame.copy,
            tool=node.tool,
            args=args,
            json_args=node.json_args,
            output=node.type,
            timeout=node.timeout,
        )

    return (yield from frame.perform(path, visit, retry=node.retry))


def value(node: ValueNode, frame: Frame, path: str) -> Steps[Any]:
    if frame.rules.answered_whole and frame.rules.answered_whole(path):
        # To a dry run's script it is one more call with a typed result.
        visit = partial(ToolVisit, path=path, tool=node.id, args={}, output=node.type)
        return (yield from frame.perform(path, lambda key: visit(key=key)))
    [result] = yield from frame.need(path, node.value)
    if node.type is None:
        return result
    return narrowed(result, node.type)  # A carry may have more fields.


def ask(node: AskNode, frame: Frame, path: str) -> Steps[Any]:
    written: dict[str, Any] = {"question": node.question, "options": node.options}
    if isinstance(node.question, Address):
        [posed] = yield from frame.need(path, node.question)
        options = tuple(Option(each["label"], each.get("description")) for each in posed["options"])
        written = {"question": posed["question"], "header": posed.get("header"), "options": options}
    question = Question(
        **written,
        custom=isinstance(node.question, Address),
        confirm=node.confirm,
        enough=node.enough,
        default=node.default,
        material=prompts.material(node.reads, (yield from frame.read(path, node.reads))),
    )

    def visit(key: str) -> AskVisit:
        return AskVisit(
            key=key, path=path, question=question, items=frame.items, timeout=node.timeout
        )

    return (yield from frame.perform(path, visit, instead=partial(fallback, question)))


def wait(node: WaitNode, frame: Frame, path: str) -> Steps[Any]:
    return frame.perform(path, lambda key: WaitVisit(key=key, path=path, seconds=node.seconds))


def check(node: CheckNode, frame: Frame, path: str) -> Steps[Any]:
    def visit(key: str) -> CheckVisit:
        script, timeout = node.script, node.timeout
        return CheckVisit(key=key, path=path, copy=frame.copy, script=script, timeout=timeout)

    return (yield from frame.perform(path, visit))


def commit(node: CommitNode, frame: Frame, path: str) -> Steps[Any]:
    [value] = yield from frame.need(path, node.message)
    if not (message := as_text(value).strip()):
        raise NodeFailed("empty-message", f"`{node.message.text}` is empty, so it is no message")
    return (
        yield from frame.perform(path, lambda key: CommitVisit(key=key, path=path, message=message))
    )
