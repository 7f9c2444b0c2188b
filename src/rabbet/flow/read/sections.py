"""Reads a flow's Markdown body, which has one `## id` section for each agent node."""

import re

from msgspec import Struct

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.read.grammar import VALUE_NAMES
from rabbet.flow.read.node_reader import NodeReader
from rabbet.flow.read.parsed import ParsedNode
from rabbet.flow.read.report import Report
from rabbet.flow.read.yaml_value import Written

_HEADING = re.compile(r" {0,3}##(?:[ \t]++(.*))?")
_ALMOST_HEADING = re.compile(r"\s*+#++\s*+(\w+)")
_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,}+)(.*)")
_PLACEHOLDER = re.compile(r"(?:\{\{|\$\{)\s*+((\w++)(?:\.\w++)*+)[^{}]{0,80}\}")


class _Section(Struct):
    name: str
    line: int
    lines: list[str] = []


class _Body:
    """The body split into sections, with what is needed to explain a missing one."""

    def __init__(self, report: Report, start: int) -> None:
        self.preamble = _Section("", start)
        self.sections: list[_Section] = []
        self.near_headings: dict[str, int] = {}
        """The lines that look like a mistyped `## id` heading, such as `### id`, by that id."""
        self.open_fence = 0
        """The line of a code fence that is never closed."""
        section, fence = self.preamble, ""
        for number, line in enumerate(report.lines[start:], start + 1):
            if not fence and (heading := _HEADING.fullmatch(line)):
                section = _Section((heading[1] or "").rstrip("#").rstrip(), number)
                self.sections.append(section)
                continue
            section.lines.append(line)
            if near := _ALMOST_HEADING.fullmatch(line):
                self.near_headings[near[1]] = number
            elif (marks := _FENCE.fullmatch(line)) and not fence:
                fence, self.open_fence = marks[1], number
            elif marks and marks[1].startswith(fence) and not marks[2]:
                fence, self.open_fence = "", 0
        lines = enumerate(self.preamble.lines, start + 1)
        self.stray = next((number for number, line in lines if line), 0)
        """The first line of text that is in no section."""


def attach_sections(reader: NodeReader, start: int) -> None:
    """Give each agent node its section. The body begins at the line with index `start`."""
    report, broken_names = reader.report, reader.broken_names
    body = _Body(report, start)
    headed = {section.name for section in body.sections}
    agents = [node for node in reader.nodes if node.kind == "agent"]
    without_section = {
        d.id: d for d in agents if d.id not in headed and reader.by_id.get(d.id) is d
    }
    # An agent node whose id is at fault may own a section under the id that it should have.
    unclaimed = sum(
        reader.by_id.get(node.id) is not node and (node.id in reader.by_id or node.id not in headed)
        for node in agents
    )
    seen: dict[str, _Section] = {}
    for section in body.sections:
        if section.name in broken_names.names:
            without_section.pop(section.name, None)
        elif first := seen.get(section.name):
            message = f"{quoted(f'## {first.name}')} is on line {first.line} too; merge the two"
            report.add("section-duplicate", report.line(section.line), section.name, message)
            report.cannot_build(report.line(section.line), section.name)
        elif node := reader.by_id.get(section.name):
            seen[section.name] = section
            _attach(report, section, node)
            _placeholders(reader, section, node)
        elif unclaimed:
            unclaimed -= 1
            broken_names.nameless = max(0, broken_names.nameless - 1)
            broken_names.names.add(section.name)
        else:
            _unknown(reader, section, without_section)
    if body.stray:
        _preamble(report, body, without_section, agents[0].id if agents else "")
    _missing(body, [node for node in without_section.values() if node.id not in broken_names.names])


def _attach(report: Report, section: _Section, node: ParsedNode) -> None:
    node.section = "\n".join(section.lines).strip("\n")
    where, name = report.line(section.line), quoted(section.name)
    if node.kind not in ("agent", ""):
        message = f"{name} is a `{node.kind}` node, and only agent nodes have a section; remove it"
        report.add("section-not-agent", where, node.address, message)
    elif node.kind and not node.section:
        message = f"the section of {name} is empty; write the agent's task under its heading"
        report.add("section-empty", where, node.address, message)


def _placeholders(reader: NodeReader, section: _Section, node: ParsedNode) -> None:
    """Warn of `{{ input.topic }}`. One that names nothing in the flow may be meant as it is."""
    for number, line in enumerate(section.lines, section.line + 1):
        for found in _PLACEHOLDER.finditer(line):
            if found[2] in VALUE_NAMES or found[2] in reader.by_id:
                message = (
                    f"a section is no template, so {quoted(found[1])} is not filled in; "
                    "add it to the node's `reads`, and refer to it in words"
                )
                where = Written(found[0], number, found.start() + 1)
                reader.report.warn("section-placeholder", where, node.address, message)


def warn_of_placeholders_in_questions(reader: NodeReader) -> None:
    for node in reader.nodes:
        written = node.keys.written.entry("ask") if node.kind_key == "ask" else None
        if not (written and isinstance(written.value, str)):
            continue
        for found in _PLACEHOLDER.finditer(written.value):
            if found[2] in VALUE_NAMES or found[2] in reader.by_id:
                message = (
                    f"a question is no template, so {quoted(found[1])} is not filled in; "
                    "add it to the node's `reads`, which the person is shown"
                )
                reader.report.warn("ask-placeholder", written, node.keys.at("ask"), message)


def _unknown(reader: NodeReader, section: _Section, without_section: dict[str, ParsedNode]) -> None:
    report = reader.report
    cure = "remove the section, or use `###` for a heading inside one"
    if meant := report.guess(section.name, without_section):
        cure = f"did you mean {quoted(f'## {meant}')}?"
        del without_section[meant]
        reader.broken_names.names.add(section.name)  # It may be the id that is misspelt.
    message = f"no node has the id {quoted(section.name)}; {cure}"
    report.add("section-unknown", report.line(section.line), section.name, message)


def _preamble(
    report: Report, body: _Body, without_section: dict[str, ParsedNode], first_agent: str
) -> None:
    """Report text before the first section, unless a mistyped or missing heading explains it."""
    where = report.line(body.stray)
    if any(body.near_headings.get(id) == body.stray for id in without_section):
        return
    if first_agent in without_section and not where.value.startswith("#"):
        cure = f"put {quoted(f'## {first_agent}')} above line {body.stray}, if that is its task"
        _no_section(without_section.pop(first_agent), cure)
    else:
        cure = "move it under a `## id` heading, or into the frontmatter as a `#` comment"
        message = f"no agent would see this text before the first section; {cure}"
        report.add("body-preamble", where, "", message)


def _missing(body: _Body, nodes: list[ParsedNode]) -> None:
    """Report the nodes with no section. An unclosed code fence that hides several is one fault."""
    swallowed = False
    for node in nodes:
        heading, line = quoted(f"## {node.id}"), body.near_headings.get(node.id, 0)
        cure = f"add {heading} to the body, with the agent's task under it"
        if 0 < body.open_fence < line:
            if swallowed:
                continue
            swallowed, cure = True, f"close the code fence that opens on line {body.open_fence}"
        elif line:
            cure = f"write line {line} as {heading}, outside any code fence"
        _no_section(node, cure)


def _no_section(node: ParsedNode, cure: str) -> None:
    message = f"the agent node {quoted(node.id)} has no section; {cure}"
    node.keys.fault("section-missing", "", message, node.keys.written.keys["id"])
