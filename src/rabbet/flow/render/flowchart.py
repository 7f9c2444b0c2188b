"""Draws a flow as a Mermaid flowchart.

The boxes get generated ids, so that no node's name can be taken for a Mermaid keyword.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from rabbet.flow.nodes import CheckedFlow
from rabbet.flow.render.labels import one_line
from rabbet.flow.render.plans import PlanNode, plan

_SHAPES = {"agent": "()", "ask": "[//]", "choice": "{}", "flow": "[[]]"}
_TERMINAL = "([])"

_Exit = tuple[str, str]
"""An arrow whose target is not known yet: the id of the box that it leaves, and its label."""


def mermaid(flow: CheckedFlow) -> str:
    """The Mermaid source of a flow's flowchart.

    Args:
        flow: The flow to draw.
    """
    chart = _Chart()
    start = chart.box(_TERMINAL, [], flow.name)
    chart.box(_TERMINAL, chart.sequence(plan(flow).nodes, [(start, "")]), "output")
    return "\n".join(["flowchart TD", *chart.boxes, *chart.arrows]) + "\n"


def _label(*lines: str) -> str:
    """Quote a label, escaping whatever Mermaid, Markdown or HTML could treat as markup."""
    markup = r"[^\w ,.=!?|/-]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) "
    shown = (re.sub(markup, lambda char: f"#{ord(char[0])};", one_line(line)) for line in lines)
    return f'"{"<br>".join(filter(None, shown))}"'


class _Chart:
    def __init__(self) -> None:
        self.boxes: list[str] = []
        self.arrows: list[str] = []
        """These are written last, since naming a box inside a subgraph would move it there."""
        self.ids = (f"n{number}" for number in count(1))
        self.indent = "  "

    def join(self, exits: Sequence[_Exit], target: str) -> None:
        for source, label in exits:
            self.arrows.append(f"  {source} -->{label and f'|{_label(label)}|'} {target}")

    def box(self, shape: str, exits: Sequence[_Exit], *lines: str) -> str:
        id, half = next(self.ids), len(shape) // 2
        self.boxes.append(f"{self.indent}{id}{shape[:half]}{_label(*lines)}{shape[half:]}")
        self.join(exits, id)
        return id

    @contextmanager
    def frame(self, title: str) -> Iterator[None]:
        outer = self.indent
        self.boxes.append(f"{outer}subgraph {next(self.ids)}[{_label(title)}]")
        self.indent += "  "
        yield
        self.indent = outer
        self.boxes.append(f"{outer}end")

    def sequence(self, nodes: Sequence[PlanNode], exits: list[_Exit]) -> list[_Exit]:
        for node in nodes:
            if node.kind == "choice":
                exits = self.branches(node, self.head(node, exits))
            elif node.sequences:
                with self.frame(node.id):
                    exits = self.block(node, self.head(node, exits))
            else:
                exits = [(self.head(node, exits), "")]
        return exits

    def head(self, node: PlanNode, exits: list[_Exit]) -> str:
        return self.box(_SHAPES.get(node.kind, "[]"), exits, node.id, f"{node.kind} {node.detail}")

    def block(self, node: PlanNode, head: str) -> list[_Exit]:
        exits = self.branches(node, head)
        if node.kind != "loop":
            return exits
        test = self.box(_SHAPES["choice"], exits, "again?")
        self.join([(test, "yes")], head)
        return [(test, "no")]

    def branches(self, node: PlanNode, head: str) -> list[_Exit]:
        labelled = node.kind in ("choice", "parallel")
        exits = []
        for label, inner in node.sequences.items():
            exits += self.sequence(inner, [(head, node.when.get(label, label) if labelled else "")])
        return exits
