"""Random plans: what a program sets out to do.

A plan is a tree of `(kind, inside)` pairs, as in `tests/support/random_workflows.py`. Each call and
turn in it has a label of its own. The ledger knows a call by that label, and so can tell that it
was made twice whatever keys the run gave it.
"""

import itertools

from msgspec import Struct

CENTS = 100
"""What every planned call asks for. A person may approve another sum."""
SIMPLE_TOOLS = ("pay", "pay", "pay", "refund", "refund", "look", "reserve")
DELEGATING_TOOLS = {"delegate_and_catch": 1, "delegate_in_a_group": 2, "delegate_to_a_workflow": 1}
"""How many turns each of them runs."""


class Call(Struct, frozen=True):
    label: str
    tool: str
    turns: tuple[str, ...] = ()
    """The labels of the turns that a delegating tool runs."""


class Turn(Struct, frozen=True):
    label: str
    rounds: list[list[Call]]
    """The calls of each of the model's replies."""


class Plan:
    """It makes random parts of a program, and keeps every call and turn by its label."""

    def __init__(self, rng, sleeps=(0.002, 600)):
        self.rng = rng
        self.sleeps = sleeps
        """The seconds that a workflow may sleep. A long sleep parks the run."""
        self.calls: dict[str, Call] = {}
        self.turns: dict[str, Turn] = {}
        self._numbers = itertools.count(1)

    def call(self, depth=1):
        delegates = depth > 0 and self.rng.random() < 0.2
        tool = self.rng.choice(list(DELEGATING_TOOLS if delegates else SIMPLE_TOOLS))
        count = DELEGATING_TOOLS.get(tool, 0)
        turns = tuple(self.turn(depth - 1, most=1).label for _ in range(count))
        made = Call(self.label("c"), tool, turns)
        self.calls[made.label] = made
        return made

    def turn(self, depth=1, most=2):
        sizes = [self.rng.choice((1, 1, 2)) for _ in range(self.rng.randint(1, most))]
        made = Turn(self.label("t"), [[self.call(depth) for _ in range(size)] for size in sizes])
        self.turns[made.label] = made
        return made

    def label(self, letter):
        return f"{letter}{next(self._numbers)}"

    def tree(self, blocks, leaves, depth=2):
        """`blocks` are kinds. `leaves` pairs each kind with a function that makes one."""
        if depth == 0 or (depth == 1 and self.rng.random() < 0.7):
            kind, make = self.rng.choice(leaves)
            return kind, make(self)
        children = [self.tree(blocks, leaves, depth - 1) for _ in range(self.rng.choice((2, 2, 3)))]
        return self.rng.choice(blocks), children
