"""Reading an agent file, and the head of a skill."""

from pathlib import PurePath

from msgspec import Struct

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import AgentSpec, Skill
from rabbet.flow.read import forms, grammar
from rabbet.flow.read.flow_file import canonical, name_of
from rabbet.flow.read.frontmatter import frontmatter, report_on
from rabbet.flow.read.mapping import MappingReader
from rabbet.flow.snapshot import Source

DEFAULT_TOOLS = ("read", "grep", "find", "ls")
_ANSWERING_TOOLS = ("submit", "verdict")
"""An agent may list them, but it is the node that gives one."""
_SERVER = forms.mapping("`{ command, args?, env? }` or `{ url, headers? }`")


class AgentFile(Struct, frozen=True):
    spec: AgentSpec
    """Without its skills, which are in other files."""
    keys: MappingReader


class SkillFile(Struct, frozen=True):
    skill: Skill
    hidden: bool = False


def read_agent(source: Source, saved_format: int | None = None) -> AgentFile:
    """Raises `FlowFaults`. Its warnings are in its report."""
    report = report_on(source, saved_format)
    written, body = frontmatter(report, "broken-agent")
    keys, table = MappingReader(report, written), grammar.AGENT
    keys.require(table.required, "an agent")
    for key, message in keys.unknown_keys(table.forms, "an agent").items():
        report.warn("unknown-key", written.keys[key], key, message)
    blank = {key for key, item in written.value.items() if item.value is None}
    keys.read({k: form for k, form in table.forms.items() if k in table.required or k not in blank})
    servers = keys.get("mcp").value if keys.get("mcp") else {}
    for server in servers.values():
        keys.read_value("mcp", _SERVER, server)
    name = keys.needed("name")
    if report.faults:
        raise FlowFaults(report.in_order())

    name, stem = canonical(name), name_of(source.path)
    if name != stem:
        message = f"the agent {quoted(name)} is in the file {quoted(stem)}; give both one name"
        report.warn("name-mismatch", written.entry("name"), "name", message)
    tools = DEFAULT_TOOLS if keys.get("tools") is None else _names(keys, "tools")
    spec = AgentSpec(
        name=name,
        description=keys.get("description", ""),
        instructions="\n".join(report.lines[body:]).strip("\n"),
        tools=tuple(tool for tool in tools if tool not in _ANSWERING_TOOLS),
        model=keys.get("model"),
        failover=_names(keys, "failover"),
        temperature=keys.get("temperature"),
        max_tokens=keys.get("max-tokens"),
        concurrency=keys.get("concurrency"),
        approve=_names(keys, "approve"),
        mcp={name: server.plain() for name, server in servers.items()},
        model_place=keys.place("model"),
        failover_place=keys.place("failover"),
        **({"max_steps": keys.get("max-steps")} if keys.get("max-steps") else {}),
    )
    return AgentFile(spec, keys)


def _names(keys: MappingReader, key: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.value for each in keys.get(key, ())))


def read_skill(source: Source) -> SkillFile:
    """Raises `FlowFaults`. Its other keys are for other programs, and are passed over."""
    report = report_on(source, None)
    keys = MappingReader(report, frontmatter(report, "unknown-skill")[0])
    hides = "disable-model-invocation"
    keys.read({"name": forms.text, "description": forms.text, hides: forms.flag})
    if report.faults:
        raise FlowFaults(report.in_order())
    name = canonical(keys.get("name", PurePath(source.path).parent.name))
    skill = Skill(name, keys.get("description", "").strip(), source.path)
    return SkillFile(skill, keys.get(hides, False))
