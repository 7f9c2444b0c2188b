"""Describes nodes and durations in a few words, each on one line that is safe to print."""

from rabbet.flow.nodes import (
    Address,
    AgentNode,
    AskNode,
    CallNode,
    CheckNode,
    ChoiceNode,
    CommitNode,
    LoopNode,
    MapNode,
    Node,
    ParallelNode,
    ToolNode,
    ValueNode,
    WaitNode,
)
from rabbet.values.display import brief, counted


def duration(seconds: float) -> str:
    """Write a duration as a flow file would, such as `1h30m`, `45s` or `0.5s`.

    Args:
        seconds: The duration.
    """
    minutes, rest = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, f"{hours}h"), (minutes, f"{minutes}m"), (rest, f"{rest / 1000:g}s"))
    return "".join(text for amount, text in parts if amount) or "0s"


def one_line(text: str) -> str:
    """Replace line breaks, and control characters that a terminal would obey, with spaces."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def detail(node: Node) -> str:
    """A node's main settings, such as `coder, retry 2`."""
    parts = [
        *_parts(node),
        node.when and f"when {node.when.source}",
        node.continues and "on-fail continue",
    ]
    return one_line(", ".join(part for part in parts if isinstance(part, str)))


def _parts(node: Node) -> list[str | int | None]:
    """The phrases of a node's detail. A setting that is off gives a value that is not a string."""
    match node:
        case AgentNode():
            return [
                " | ".join(node.agents),
                node.retry and f"retry {node.retry}",
                node.memory and f"memory {node.memory}",
                node.verdict and f"verdict {node.verdict}",
            ]
        case ToolNode():
            return [node.tool, node.retry and f"retry {node.retry}"]
        case ValueNode():
            return [brief(node.value.text)]
        case AskNode(question=question):
            return [f"from {question.text}" if isinstance(question, Address) else question]
        case WaitNode():
            days, rest = divmod(node.seconds, 86400)
            return [duration(node.seconds) if rest else f"{days:.0f}d"]
        case CheckNode():
            return [node.script]
        case CommitNode():
            return [node.message.text]
        case CallNode():
            return [node.flow.name]
        case ChoiceNode():
            return []
        case ParallelNode():
            return [node.copies and "copies", node.fail_fast and "fail-fast"]
        case MapNode(items=items, concurrency=count):
            given = not isinstance(items, tuple) and f"{brief(items.text)}, max {node.max}"
            return [
                given or counted(node.max, "item"),
                count != 1 and f"{count if isinstance(count, int) else count.text} at once",
                node.copies and "copies",
                node.fail_fast and "fail-fast",
            ]
        case LoopNode():
            return [
                f"max {node.max}",
                f"until {node.until.source}",
                f"give up if {node.give_up.source}" if node.give_up else None,
                f"gather {brief(node.gather.text)}" if node.gather else None,
            ]
