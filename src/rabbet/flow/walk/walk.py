"""The walk of a flow, which the driver and the dry run both step through."""

from collections import ChainMap
from collections.abc import Callable
from typing import Any

from rabbet.durable.walk import STOPPED, Ending, Origin
from rabbet.flow.nodes import CheckedFlow
from rabbet.flow.walk.blocks import whole_flow
from rabbet.flow.walk.frame import Frame, Rules
from rabbet.flow.walk.machine import Machine

SEMANTICS = 1
"""The version of the walker's rules. It is stored with each run, and older runs must still replay.

Prefer a new field on an outcome, whose default means the old rule, as `Failed.unfinished` does.
"""


class Walk(Machine):
    """Perform what is `pending` and `feed` each outcome, until there is a `result`.

    Args:
        flow: The checked flow.
        input: A value of its input type.
        timeout: The run's own limit for each agent turn, in seconds.
        pass_unconverged: For dry runs: let a loop end at its cap without failing.
        answered_whole: For dry runs: says, given its path, whether a `flow` or `value` node is
            one visit, and is not walked into or computed.
        prefix: What every path begins with, in a flow that a workflow calls.
    """

    def __init__(
        self,
        flow: CheckedFlow,
        input: Any,
        *,
        timeout: float | None = None,
        pass_unconverged: bool = False,
        answered_whole: Callable[[str], bool] | None = None,
        prefix: str = "",
    ) -> None:
        super().__init__()
        self.map_items: dict[str, Any] = {}
        """The items of the maps' branches that have begun, by paths such as `each[2]`."""
        rules = Rules(self, timeout, pass_unconverged, answered_whole, self.map_items)
        outside = Frame(rules=rules, prefix=prefix, names=ChainMap(), memories={})
        self.start(whole_flow(flow, input, outside))

    def close(self) -> None:
        """A flow's walk holds nothing that needs closing."""

    def stop(self) -> None:
        """End the walk where it stands, and withdraw every pending visit."""
        path = next((visit.path for visit in self.pending.values()), "")
        self.abandon(Ending(error=STOPPED, origin=Origin(STOPPED, path)))
