"""Parses flow, agent and skill files, and remembers where each part was written.

It finds every fault that can be seen in one file alone. Names and types are left to `flow.check`.
"""

from rabbet.flow.read.agent_file import AgentFile, SkillFile, read_agent, read_skill
from rabbet.flow.read.document import read_yaml
from rabbet.flow.read.flow_file import FlowFile, read_flow
from rabbet.flow.read.report import Report
from rabbet.flow.read.yaml_value import Written

__all__ = [
    "AgentFile",
    "FlowFile",
    "Report",
    "SkillFile",
    "Written",
    "read_agent",
    "read_flow",
    "read_skill",
    "read_yaml",
]
