"""The kinds of program. To simulate another, add a function to `KINDS`.

Each takes an empty `Plan` and a `Project`, and gives a program and its input.
"""

import asyncio
import itertools
import json

from rabbet import Agent, ask, load_flow, step, workflow
from tests.simulation.plans import CENTS, Plan
from tests.simulation.tools import TOOLS
from tests.simulation.world import TIME_LIMIT
from tests.support.random_workflows import RACES, Interpreter

CLERKS = [Agent("clerk", tools=TOOLS.values(), retry=retry) for retry in (0, 1)]


def prepare(project):
    """Write the files that all the flows share."""
    project.tools(f"from tests.simulation.tools import {', '.join(TOOLS)}")
    project.agent("clerk", f"tools: [{', '.join(TOOLS)}]")


def random_agent(plan, project):
    return plan.rng.choice(CLERKS), plan.turn(most=3).label


# Flows

_FLOW_BLOCKS = ("sequence", "sequence", "parallel", "parallel", "flow")
_FLOW_LEAVES = (
    *[("tool", Plan.call), ("agent", Plan.turn)] * 3,
    ("ask", lambda plan: plan.label("q")),
    ("map", lambda plan: tuple(plan.turn(most=1) for _ in range(2))),
)


class FlowWriter:
    """Labels reach the nodes as fields of the flow's input."""

    def __init__(self, plan, project):
        self._plan, self._rng, self._project = plan, plan.rng, project
        self._names = (f"flow{number}" for number in itertools.count())
        self._sections, self._input = [], {}

    def write(self, tree):
        """Gives the flow's name. The flows that it calls take the same input."""
        self._input = dict.fromkeys(labels_in(tree), "string") | {"cents": "integer"}
        return self._write(tree)

    def _write(self, tree):
        name, outer = next(self._names), self._sections
        self._sections = []
        nodes = self._nodes(tree)
        head = {"name": name, "description": "A flow", "input": self._input, "nodes": nodes}
        body = "".join(f"\n## {id}\nDo it.\n" for id in self._sections)
        lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in head.items())
        self._project.write(f".rabbet/flows/{name}.md", f"---\n{lines}---\n{body}")
        self._sections = outer
        return name

    def _nodes(self, tree):
        kind, inside = tree
        if kind == "sequence":
            return [node for child in inside for node in self._nodes(child)]
        id = self._plan.label("n")
        node = {"id": id, **getattr(self, f"_{kind}")(id, inside)}
        return [node | self._maybe(0.4, {"on-fail": "continue"})]

    def _maybe(self, chance, keys):
        return keys if self._rng.random() < chance else {}

    def _limits(self):
        timeout = self._rng.choice((TIME_LIMIT // 2, TIME_LIMIT * 2))
        return self._maybe(0.5, {"retry": 1}) | self._maybe(0.5, {"timeout": f"{timeout}s"})

    def _tool(self, id, call):
        args = {"label": f"input.{call.label}", "cents": "input.cents"}
        return {"tool": call.tool, "args": args, **self._limits()}

    def _agent(self, id, turn):
        self._sections.append(id)
        reads = [f"input.{turn.label}" if turn else "item"]
        memory = self._maybe(0.3, {"memory": "flow"})
        return {"agent": "clerk", "reads": reads, **memory, **self._limits()}

    def _ask(self, id, label):
        return {"ask": f"Is {label} fine?", "confirm": True}

    def _map(self, id, turns):
        inner = self._plan.label("n")
        return {
            "map": [turn.label for turn in turns],
            "concurrency": self._rng.randint(1, 2),
            "do": [{"id": inner, **self._agent(inner, None)}],
            **self._maybe(0.5, {"fail-fast": True}),
        }

    def _parallel(self, id, children):
        branches = {f"b{index}": self._nodes(child) for index, child in enumerate(children)}
        return {"parallel": branches, **self._maybe(0.5, {"fail-fast": True})}

    def _flow(self, id, children):
        return {"flow": self._write(("sequence", children)), "input": "input"}


def labels_in(tree):
    kind, inside = tree
    if isinstance(inside, list):
        return [label for child in inside for label in labels_in(child)]
    return [inside.label] if kind in ("tool", "agent") else []


def random_flow(plan, project, depth=2, writer=None):
    tree = plan.tree(_FLOW_BLOCKS, _FLOW_LEAVES, depth)
    flow = load_flow((writer or FlowWriter(plan, project)).write(tree))
    return flow, {label: label for label in labels_in(tree)} | {"cents": CENTS}


# Workflows

_WORKFLOW_BLOCKS = ("sequence", "sequence", "gather", "gather", "try", "semaphore", *RACES)


class CarelessInterpreter(Interpreter):
    async def caught(self, node):
        try:
            return await self.run(node)
        except Exception as error:
            return f"caught {error!r}"


async def perform_leaf(kind, inside):
    match kind:
        case "step":
            return await step(TOOLS[inside.tool], inside.label, CENTS)
        case "retried step":
            return await step.retrying(1, backoff=0.001)(TOOLS[inside.tool], inside.label, CENTS)
        case "prompt":
            return (await CLERKS[0].prompt(inside.label)).output
        case "ask":
            return await ask(f"Is {inside} fine?", bool)
        case "timer":
            return await asyncio.sleep(inside)
        case "run":
            program, input = inside
            return (await program.run(input)).status


def random_workflow(plan, project):
    writer = FlowWriter(plan, project)
    leaves = (
        *[("step", Plan.call), ("retried step", Plan.call), ("prompt", Plan.turn)] * 3,
        ("ask", lambda plan: plan.label("q")),
        ("timer", lambda plan: plan.rng.choice(plan.sleeps)),
        ("run", lambda plan: random_flow(plan, project, 1, writer)),
    )
    tree, is_careless = plan.tree(_WORKFLOW_BLOCKS, leaves), plan.rng.random() < 0.6

    @workflow
    async def main(text: str):
        interpreter = CarelessInterpreter(perform_leaf)
        return await (interpreter.caught if is_careless else interpreter.run)(tree)

    return main, "go"


KINDS = {"agent": random_agent, "flow": random_flow, "workflow": random_workflow}
