"""Checks an agent: its file, and the tools, skills, middleware and MCP servers that it names."""

from msgspec import Struct
from msgspec.structs import replace

from rabbet.flow.check.library import (
    BUILTIN_TOOLS,
    WEB_SEARCH,
    Library,
    Missing,
    is_providers_search,
    summary_fault,
)
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Fault, FlowFaults
from rabbet.flow.nodes import AgentSpec, Skill
from rabbet.flow.read import AgentFile, read_agent
from rabbet.flow.read.flow_file import canonical
from rabbet.flow.snapshot import MiddlewareCode, Source


class CheckedAgent(Struct, frozen=True):
    """An agent whose file could be read."""

    source: Source
    file: AgentFile
    spec: AgentSpec
    middleware: dict[str, MiddlewareCode]
    faults: list[Fault]
    """The faults in its `skills`, `middleware` and `approve`.

    Those in its tools come from `tool_faults`, because looking for a tool runs the user's Python.
    """


def check_agent(
    library: Library, name: str, source: Source, saved_format: int | None
) -> CheckedAgent:
    """Read an agent and find its skills. Raises `FlowFaults` if the file itself is broken."""
    file = read_agent(source, saved_format)
    keys, report = file.keys, file.keys.report
    for server, entry in file.spec.mcp.items():
        try:
            library.check_server(server, entry)
        except ValueError as error:
            keys.fault("key-type", "mcp", str(error), keys.get("mcp").keys[server])
    if report.faults:
        raise FlowFaults(report.in_order())
    spec = replace(file.spec, skills=_skills(library, name, file))
    _check_approvals(file)
    middleware = _middleware(library, file)
    return CheckedAgent(source, file, spec, middleware, report.in_order())


def _middleware(library: Library, file: AgentFile) -> dict[str, MiddlewareCode]:
    """Unlike a tool, it is always looked for: no agent may pass a check without its guards."""
    keys, found = file.keys, {}
    for named in keys.get("middleware", ()):
        try:
            found[named.value] = library.middleware(named.value)
        except Missing as missing:
            keys.fault("unknown-middleware", "middleware", str(missing), named)
            keys.cannot_build("middleware")
        except FlowFaults as broken:
            place = keys.report.place(named, "middleware")
            what = f"the middleware {quoted(named.value)}"
            keys.report.record(summary_fault(place, "unknown-middleware", what, broken.faults))
    return found


def _skills(library: Library, agent: str, file: AgentFile) -> tuple[Skill, ...]:
    keys, skills = file.keys, {}
    if keys.get("skills") and "read" not in file.spec.tools:
        message = "an agent opens its skills with `read`; add `read` to `tools`, or remove `skills`"
        keys.fault("skills-without-read", "skills", message)
    for named in keys.get("skills", ()):
        place, what = keys.report.place(named, "skills"), f"the skill {quoted(named.value)}"
        try:
            found = library.skill(canonical(named.value), agent)
        except Missing as missing:
            keys.fault("unknown-skill", "skills", str(missing), named)
            keys.cannot_build("skills")
        except FlowFaults as broken:
            keys.report.record(summary_fault(place, "unknown-skill", what, broken.faults))
            keys.cannot_build("skills")
        else:
            skills[found.skill.name] = found.skill
            if found.hidden:
                cure = f"remove that from {found.skill.path}, or the skill from this list"
                message = f"{what} sets `disable-model-invocation`; {cure}"
                keys.fault("skill-hidden", "skills", message, named)
    return tuple(skills.values())


def _check_approvals(file: AgentFile) -> None:
    """Check the names under `approve`, where a misspelling would let a tool run unapproved."""
    keys, tools = file.keys, set(file.spec.tools)
    if file.spec.mcp:  # Its servers' tools are not known before they start.
        return
    for named in keys.get("approve", ()):
        if named.value in tools:
            continue
        meant = keys.report.guess(named.value, file.spec.tools)
        cure = f"did you mean {quoted(meant)}?" if meant else "add it to `tools`, or remove it here"
        message = f"{quoted(named.value)} is not among this agent's tools; {cure}"
        keys.fault("unknown-tool", "approve", message, named)


def tool_faults(library: Library, agent: CheckedAgent) -> list[Fault]:
    """Look for the agent's Python tools, and return a fault for each that cannot be used."""
    keys, faults = agent.file.keys, list[Fault]()
    for named in keys.get("tools", ()):
        if named.value in BUILTIN_TOOLS or named.value not in agent.spec.tools:
            continue
        if is_providers_search(library, named.value):
            message = "the provider runs `web_search`, so it cannot wait for a yes; remove it here"
            asked = (each for each in keys.get("approve", ()) if each.value == WEB_SEARCH)
            faults += (
                keys.report.place(e, "approve").fault("unknown-tool", message) for e in asked
            )
            continue
        try:
            library.tool(named.value)
        except Missing as missing:
            faults.append(keys.report.place(named, "tools").fault("unknown-tool", str(missing)))
        except FlowFaults as broken:
            faults += broken.faults
    return faults


def all_faults(library: Library, agent: CheckedAgent) -> list[Fault]:
    """Every fault that stops the agent from being used.

    If a tool is missing, faults in `approve` are left out, since the same misspelling may cause
    both.
    """
    lost = tool_faults(library, agent)
    return [*lost, *(fault for fault in agent.faults if not (lost and fault.at == "approve"))]
