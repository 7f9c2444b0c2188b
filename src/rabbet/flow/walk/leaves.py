"""The nodes that do one thing. Each asks for visits, and returns its output."""

from functools import partial
from typing import Any

from rabbet.flow.nodes import (
    AGENT_TIMEOUT,
    Address,
    AgentNode,
    AskNode,
    CheckNode,
    CommitNode,
    Option,
    ToolNode,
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
)
from rabbet.values import narrowed


def agent(node: AgentNode, frame: Frame, path: str) -> Steps[Any]:
    name = node.agents[0]
    if node.agent_from:
        [name] = yield from frame.need(path, node.agent_from)
    conversation = Conversation()
    if node.memory:
        conversation = frame.memories[node.memory].setdefault(name, conversation)
    ledger = frame.ledgers[node.verdict] if node.verdict else None

    attempt, task, forgotten = 0, "", None
    while True:
        yield conversation
        try:
            task = task or prompts.prompt(node, (yield from frame.read(path, node.reads)), ledger)
            prompt = prompts.after_failure(node, forgotten, task) if forgotten else task
            for retries_left in range(node.retry, -1, -1):
                attempt += 1
                key = frame.key(path, attempt)
                outcome = yield AgentVisit(
                    key=key,
                    path=path,
                    copy=frame.copy,
                    agent=name,
                    prompt=prompt,
                    output=node.output,
                    ledger=ledger.open if ledger else None,
                    after=conversation.last,
                    model=node.model or frame.model,
                    timeout=frame.rules.timeout or node.timeout or frame.timeout or AGENT_TIMEOUT,
                )
                conversation.last = key
                if isinstance(outcome, Ok):
                    return ledger.record(node.id, outcome.value) if ledger else outcome.value
                failure = outcome.outcome if isinstance(outcome, Forgotten) else outcome
                assert isinstance(failure, Failed)
                starts_over = failure.kind == "timeout" and not node.memory
                if starts_over:
                    conversation.last = None
                if isinstance(outcome, Forgotten):
                    forgotten = None if starts_over else failure
                    break
                if not retries_left or failure.kind not in ("provider", "timeout", "schema"):
                    raise NodeFailed(failure.kind, failure.message, key)
                prompt = task if starts_over else prompts.after_failure(node, failure)
        finally:
            frame.rules.machine.release(conversation)
        yield SetAside(key)


def tool(node: ToolNode, frame: Frame, path: str) -> Steps[Any]:
    values = yield from frame.need(path, *node.args.values())
    args = {
        name: value if (wanted := node.parameters[name]) is None else narrowed(value, wanted)
        for name, value in zip(node.args, values, strict=True)
    }

    def visit(key: str) -> ToolVisit:
        return ToolVisit(
            key=key,
            path=path,
            copy=frame.copy,
            tool=node.tool,
            args=args,
            output=node.type,
            timeout=node.timeout,
        )

    return (yield from frame.perform(path, visit, retry=node.retry))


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
        return AskVisit(key=key, path=path, question=question, timeout=node.timeout)

    return (yield from frame.perform(path, visit, instead=partial(fallback, question)))


def check(node: CheckNode, frame: Frame, path: str) -> Steps[Any]:
    def visit(key: str) -> CheckVisit:
        script, timeout = node.script, node.timeout
        return CheckVisit(key=key, path=path, copy=frame.copy, script=script, timeout=timeout)

    return (yield from frame.perform(path, visit))


def commit(node: CommitNode, frame: Frame, path: str) -> Steps[Any]:
    [value] = yield from frame.need(path, node.message)
    if not (message := prompts.as_text(value).strip()):
        raise NodeFailed("empty-message", f"`{node.message.text}` is empty, so it is no message")
    return (
        yield from frame.perform(path, lambda key: CommitVisit(key=key, path=path, message=message))
    )
