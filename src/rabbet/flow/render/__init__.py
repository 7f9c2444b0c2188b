"""Shows a checked flow and its worst-case cost: as data, as a text tree, and as a flowchart."""

from rabbet.flow.render.flowchart import mermaid
from rabbet.flow.render.labels import duration
from rabbet.flow.render.lines import plan_lines
from rabbet.flow.render.plans import Plan, PlanNode, plan

__all__ = ["Plan", "PlanNode", "duration", "mermaid", "plan", "plan_lines"]
