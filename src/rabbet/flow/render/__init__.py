"""A checked flow's worst case, as figures, as a tree for a terminal, and as a flowchart."""

from rabbet.flow.render.flowchart import mermaid
from rabbet.flow.render.labels import duration
from rabbet.flow.render.lines import plan_lines
from rabbet.flow.render.plans import Plan, PlanNode, plan

__all__ = ["Plan", "PlanNode", "duration", "mermaid", "plan", "plan_lines"]
