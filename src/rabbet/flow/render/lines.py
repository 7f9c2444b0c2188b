"""Writes a plan as plain text.

The figures come first, in columns, and the tree last, so that a long line cannot misalign them.
"""

from collections.abc import Iterator, Sequence

from rabbet.flow.render.labels import duration, one_line
from rabbet.flow.render.plans import Plan, PlanNode
from rabbet.values.display import counted

_Row = tuple[str, str, str, str]
_HEADER: _Row = ("turns", "calls", "time", "")


def plan_lines(plan: Plan) -> list[str]:
    """A plan as lines for a terminal: a row for each node, then the totals and the notes.

    Args:
        plan: The plan to write.
    """
    rows = [_HEADER, _row(plan, one_line(plan.name)), *_sequence(plan.nodes, "")]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    table = ["  ".join([*map(str.rjust, row, widths), row[3]]).rstrip() for row in rows]
    total = (
        f"At worst {counted(plan.turns, 'turn')}, {counted(plan.model_calls, 'model call')} "
        f"and {duration(plan.seconds)}. A node's figures are for one visit."
    )
    return [*table, "", total, *(f"Note: {one_line(note)}." for note in plan.notes)]


def _row(part: Plan | PlanNode, text: str) -> _Row:
    return f"{part.turns:,}", f"{part.model_calls:,}", duration(part.seconds), text


def _prefixes(indent: str, count: int) -> list[tuple[str, str]]:
    """For each of `count` siblings, the prefix of its own line and that of its children's lines."""
    return [
        (f"{indent}└─ ", f"{indent}   ") if n == count else (f"{indent}├─ ", f"{indent}│  ")
        for n in range(1, count + 1)
    ]


def _sequence(nodes: Sequence[PlanNode], indent: str) -> Iterator[_Row]:
    for node, (prefix, below) in zip(nodes, _prefixes(indent, len(nodes)), strict=True):
        yield _row(node, f"{prefix}{node.id}: {node.kind} {node.detail}")
        if node.kind in ("choice", "parallel"):
            yield from _branches(node, below)
        else:
            for inner in node.sequences.values():
                yield from _sequence(inner, below)


def _branches(node: PlanNode, indent: str) -> Iterator[_Row]:
    prefixes = _prefixes(indent, len(node.sequences))
    for (label, inner), (prefix, below) in zip(node.sequences.items(), prefixes, strict=True):
        title = f"when {node.when[label]}" if label in node.when else one_line(label)
        yield "", "", "", f"{prefix}{title}{'' if inner else ': nothing'}"
        yield from _sequence(inner, below)
