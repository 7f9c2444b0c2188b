"""The user message of an agent node."""

import re
from collections.abc import Sequence
from typing import Any

from rabbet.flow.nodes import Address, AgentNode
from rabbet.flow.walk.ledger import VERDICT_TOOL, Ledger
from rabbet.flow.walk.visits import Failed
from rabbet.values.display import as_text

SAME_LANGUAGE = "Write in the language of the material above."


def material(addresses: Sequence[Address], values: Sequence[Any]) -> str:
    read = zip(addresses, values, strict=True)
    return "\n\n".join(
        f"## {at.text}\n\n{_shown(value)}" for at, value in read if value is not None
    )


def _shown(value: Any) -> str:
    text = as_text(value)
    if isinstance(value, str):
        return text
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}json\n{text}\n{fence}"


def _obligations(node: str, ledger: Ledger) -> str:
    lines = []
    for obligation in ledger.open:
        whose = "" if ledger.is_by(node, obligation["id"]) else " (not yours to resolve)"
        lines.append(f"- {obligation['id']}{whose}: {obligation['text']}")
    return "## Open obligations\n\n" + ("\n".join(lines) or "None.")


def _how_to_answer(node: AgentNode) -> str:
    if not (node.verdict or node.output):
        return ""
    tool = VERDICT_TOOL if node.verdict else "submit"
    return f"Answer by calling the `{tool}` tool: that call is your answer, and text is not."


def prompt(node: AgentNode, values: Sequence[Any], ledger: Ledger | None) -> str:
    parts = (
        node.section,
        material(node.reads, values),
        _obligations(node.id, ledger) if ledger else "",
        _how_to_answer(node),
        SAME_LANGUAGE,
    )
    return "\n\n".join(filter(None, parts))


def after_failure(node: AgentNode, failure: Failed, task: str | None = None) -> str:
    """What a conversation is told before its next attempt. A resume states the `task` anew."""
    told = f"Your last attempt failed ({failure.kind}): {failure.message}\n\nTry again."
    return f"{told}\n\n{task}" if task else f"{told} {_how_to_answer(node)}".rstrip()
