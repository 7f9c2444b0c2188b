"""The body of a flow: one `## id` section for each agent node."""

import re

from msgspec import Struct

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.read.drafts import Draft
from rabbet.flow.read.node_reader import NodeReader
from rabbet.flow.read.report import Report

_HEADING = re.compile(r" {0,3}##(?:[ \t]++(.*))?")
_ALMOST_HEADING = re.compile(r"\s*+#++\s*+(\w+)")
_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,}+)(.*)")


class _Section(Struct):
    name: str
    line: int
    lines: list[str] = []


class _Body:
    def __init__(self, report: Report, start: int) -> None:
        self.preamble = _Section("", start)
        self.sections: list[_Section] = []
        self.almost: dict[str, int] = {}
        """The lines that would be a section's heading, were they written `## id`."""
        self.open_fence = 0
        """The line of a code fence that is never closed."""
        section, fence = self.preamble, ""
        for number, line in enumerate(report.lines[start:], start + 1):
            if not fence and (heading := _HEADING.fullmatch(line)):
                section = _Section((heading[1] or "").rstrip("#").rstrip(), number)
                self.sections.append(section)
                continue
            section.lines.append(line)
            if almost := _ALMOST_HEADING.fullmatch(line):
                self.almost[almost[1]] = number
            elif (marks := _FENCE.fullmatch(line)) and not fence:
                fence, self.open_fence = marks[1], number
            elif marks and marks[1].startswith(fence) and not marks[2]:
                fence, self.open_fence = "", 0
        lines = enumerate(self.preamble.lines, start + 1)
        self.stray = next((number for number, line in lines if line), 0)
        """The first line of text that is in no section."""


def attach_sections(nodes: NodeReader, start: int) -> None:
    """Give each agent node its section. The body begins at the line with index `start`."""
    report, doubts = nodes.report, nodes.doubts
    body = _Body(report, start)
    headed = {section.name for section in body.sections}
    agents = [draft for draft in nodes.drafts if draft.kind == "agent"]
    bare = {d.id: d for d in agents if d.id not in headed and nodes.by_id.get(d.id) is d}
    # An agent node whose id is at fault may own a section under the id that it should have.
    unclaimed = sum(
        nodes.by_id.get(draft.id) is not draft
        and (draft.id in nodes.by_id or draft.id not in headed)
        for draft in agents
    )
    seen: dict[str, _Section] = {}
    for section in body.sections:
        if section.name in doubts.names:
            bare.pop(section.name, None)
        elif first := seen.get(section.name):
            message = f"{quoted(f'## {first.name}')} is on line {first.line} too; merge the two"
            report.add("section-duplicate", report.line(section.line), section.name, message)
        elif draft := nodes.by_id.get(section.name):
            seen[section.name] = section
            _attach(report, section, draft)
        elif unclaimed:
            unclaimed -= 1
            doubts.nameless = max(0, doubts.nameless - 1)
            doubts.names.add(section.name)
        else:
            _unknown(nodes, section, bare)
    if body.stray:
        _preamble(report, body, bare, agents[0].id if agents else "")
    _missing(body, [draft for draft in bare.values() if draft.id not in doubts.names])


def _attach(report: Report, section: _Section, draft: Draft) -> None:
    draft.section = "\n".join(section.lines).strip("\n")
    spot, name = report.line(section.line), quoted(section.name)
    if draft.kind not in ("agent", ""):
        message = f"{name} is a `{draft.kind}` node, and only agent nodes have a section; remove it"
        report.add("section-not-agent", spot, draft.address, message)
    elif draft.kind and not draft.section:
        message = f"the section of {name} is empty; write the agent's task under its heading"
        report.add("section-empty", spot, draft.address, message)


def _unknown(nodes: NodeReader, section: _Section, bare: dict[str, Draft]) -> None:
    report = nodes.report
    cure = "remove the section, or use `###` for a heading inside one"
    if meant := report.guess(section.name, bare):
        cure = f"did you mean {quoted(f'## {meant}')}?"
        del bare[meant]
        nodes.doubts.names.add(section.name)  # It may be the id that is misspelt.
    message = f"no node has the id {quoted(section.name)}; {cure}"
    report.add("section-unknown", report.line(section.line), section.name, message)


def _preamble(report: Report, body: _Body, bare: dict[str, Draft], first_agent: str) -> None:
    """It is no second fault if it is a section whose heading is mistyped or forgotten."""
    spot = report.line(body.stray)
    if any(body.almost.get(id) == body.stray for id in bare):
        return
    if first_agent in bare and not spot.value.startswith("#"):
        cure = f"put {quoted(f'## {first_agent}')} above line {body.stray}, if that is its task"
        _no_section(bare.pop(first_agent), cure)
    else:
        cure = "move it under a `## id` heading, or into the frontmatter as a `#` comment"
        message = f"no agent would see this text before the first section; {cure}"
        report.add("body-preamble", spot, "", message)


def _missing(body: _Body, drafts: list[Draft]) -> None:
    swallowed = False
    for draft in drafts:
        heading, line = quoted(f"## {draft.id}"), body.almost.get(draft.id, 0)
        cure = f"add {heading} to the body, with the agent's task under it"
        if 0 < body.open_fence < line:
            if swallowed:
                continue
            swallowed, cure = True, f"close the code fence that opens on line {body.open_fence}"
        elif line:
            cure = f"write line {line} as {heading}, outside any code fence"
        _no_section(draft, cure)


def _no_section(draft: Draft, cure: str) -> None:
    message = f"the agent node {quoted(draft.id)} has no section; {cure}"
    draft.keys.fault("section-missing", "", message, draft.keys.written.keys["id"])
