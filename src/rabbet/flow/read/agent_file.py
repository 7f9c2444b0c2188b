"""Reads an agent file, and the frontmatter of a skill."""

from pathlib import PurePath

from msgspec import Struct

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import AgentSpec, CompactSpec, Skill
from rabbet.flow.read import forms, grammar
from rabbet.flow.read.flow_file import canonical, name_of
from rabbet.flow.read.frontmatter import frontmatter, report_on
from rabbet.flow.read.mapping import MappingReader
from rabbet.flow.snapshot import Source

DEFAULT_TOOLS = ("read", "grep", "find", "ls")
_ANSWERING_TOOLS = ("submit", "verdict")
"""An agent file may list these, but they are ignored: the node decides which the agent gets."""
_SERVER = forms.mapping("`{ command, args?, env? }` or `{ url, headers? }`")
_COMPACT = {"above": forms.count(2), "model": forms.text, "instructions": forms.text}
_GUARDS = ("middleware", "sandbox")
"""A misspelling of one of these is a fault, since the agent would run unguarded."""
_SINCE_FORMAT_2 = (*_GUARDS, "bash-if-sandboxed", "handoffs", "max-handoffs", "compact")
_SINCE_FORMAT_3 = ("thinking", "mustCallTool")


class AgentFile(Struct, frozen=True):
    """An agent file that has been read."""

    spec: AgentSpec
    """The agent without its skills, which are in other files."""
    keys: MappingReader
    """Its frontmatter, with the report that has the file's warnings."""


class SkillFile(Struct, frozen=True):
    """A `SKILL.md` that has been read."""

    skill: Skill
    """Its name, description and path."""
    hidden: bool = False
    """True if it sets `disable-model-invocation`."""


def read_agent(source: Source, saved_format: int | None = None) -> AgentFile:
    """Read an agent file, without looking for the tools and skills that it names.

    Args:
        source: The file's path and text.
        saved_format: The snapshot's `format`, if the file comes from one. See `Report`.

    Raises:
        FlowFaults: The file has faults.
    """
    report = report_on(source, saved_format)
    written, body = frontmatter(report, "broken-agent")
    keys, table = MappingReader(report, written), grammar.AGENT
    keys.require(table.required, "an agent")
    for key, message in keys.unknown_keys(table.forms, "an agent").items():
        meant = report.guess(key, _GUARDS)  # A longer key may be another program's.
        tell = report.add if meant and abs(len(key) - len(meant)) <= 2 else report.warn
        tell("unknown-key", written.keys[key], key, message)
    blank = {key for key, item in written.value.items() if item.value is None}
    if report.format < 2:  # These keys were unknown, and so ignored.
        blank |= set(_SINCE_FORMAT_2)
    if report.format < 3:
        blank |= set(_SINCE_FORMAT_3)
    keys.read({k: form for k, form in table.forms.items() if k in table.required or k not in blank})
    servers = keys.get("mcp").value if keys.get("mcp") else {}
    for server in servers.values():
        keys.read_value("mcp", _SERVER, server)
    name, compact = keys.needed("name"), _compact(keys)
    limits = {"max_steps": keys.get("max-steps"), "max_handoffs": keys.get("max-handoffs")}
    tools = _tools(keys)
    if keys.get("mustCallTool") and not (tools or servers or keys.is_faulty("tools")):
        message = "this agent has no tool to call, so every turn would fail; give it one"
        keys.fault("key-type", "mustCallTool", f"{message}, or remove `mustCallTool`")
    if report.faults:
        raise FlowFaults(report.in_order())

    name, stem = canonical(name), name_of(source.path)
    if name != stem:
        message = f"the agent {quoted(name)} is in the file {quoted(stem)}; give both one name"
        report.warn("name-mismatch", written.entry("name"), "name", message)
    spec = AgentSpec(
        name=name,
        description=keys.get("description", ""),
        instructions="\n".join(report.lines[body:]).strip("\n"),
        tools=tools,
        model=keys.get("model"),
        failover=_names(keys, "failover"),
        temperature=keys.get("temperature"),
        max_tokens=keys.get("max-tokens"),
        thinking=keys.get("thinking"),
        must_call_tool=keys.get("mustCallTool", False),
        concurrency=keys.get("concurrency"),
        approve=_names(keys, "approve"),
        sandbox=keys.get("sandbox") or None,
        bash_if_sandboxed=keys.get("bash-if-sandboxed", False),
        mcp={name: server.plain() for name, server in servers.items()},
        middleware=_names(keys, "middleware"),
        handoffs=tuple(dict.fromkeys(map(canonical, _names(keys, "handoffs")))),
        compact=compact,
        model_place=keys.place("model"),
        failover_place=keys.place("failover"),
        compact_place=keys.place("compact"),
        **{name: limit for name, limit in limits.items() if limit},
    )
    return AgentFile(spec, keys)


def _tools(keys: MappingReader) -> tuple[str, ...]:
    tools = DEFAULT_TOOLS if keys.get("tools") is None else _names(keys, "tools")
    if keys.get("bash-if-sandboxed"):
        tools = tuple(dict.fromkeys((*tools, "bash")))
    return tuple(tool for tool in tools if tool not in _ANSWERING_TOOLS)


def _compact(keys: MappingReader) -> CompactSpec | None:
    if (written := keys.get("compact")) is None or written.value is False:
        return None
    if written.value is True:
        return CompactSpec()
    inner = keys.nested("compact", written)
    inner.read_closed(_COMPACT, {}, "`compact`")
    return CompactSpec(**{key: inner.get(key) for key in _COMPACT if inner.get(key)})


def _names(keys: MappingReader, key: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.value for each in keys.get(key, ())))


def read_skill(source: Source) -> SkillFile:
    """Read a skill's frontmatter. Keys that Rabbet does not use are for other programs.

    Args:
        source: The path and text of the `SKILL.md`.

    Raises:
        FlowFaults: The file has faults.
    """
    report = report_on(source, None)
    keys = MappingReader(report, frontmatter(report, "unknown-skill")[0])
    hides = "disable-model-invocation"
    keys.read({"name": forms.text, "description": forms.text, hides: forms.flag})
    if report.faults:
        raise FlowFaults(report.in_order())
    name = canonical(keys.get("name", PurePath(source.path).parent.name))
    skill = Skill(name, keys.get("description", "").strip(), source.path)
    return SkillFile(skill, keys.get(hides, False))
