"""The JSON Schemas for editors say what the reader does."""

import json
from importlib.resources import files

import jsonschema
import pytest

from rabbet.flow.faults import FlowFaults
from rabbet.flow.read import Report, grammar, read_agent, read_flow
from rabbet.flow.read.frontmatter import frontmatter
from rabbet.flow.snapshot import Source
from tests.support.flow_files import EVERYTHING, agent_text, flow_text

FLOW, AGENT = (
    json.loads((files("rabbet") / f"schemas/{name}.schema.json").read_text())
    for name in ("flow", "agent")
)


def accepts(schema, text):
    written, _ = frontmatter(Report(Source("", text)), "")
    return jsonschema.Draft7Validator(schema).is_valid(written.plain())


def agree(schema, table, more=(), needed=()):
    assert schema["properties"].keys() == {*table.forms, *more}
    assert set(schema.get("required", ())) == {*table.required, *needed}


def test_they_have_the_readers_keys():
    parts = FLOW["definitions"]
    for schema, table in [
        (FLOW, grammar.FLOW),
        (AGENT, grammar.AGENT),
        (FLOW["properties"]["budget"], grammar.BUDGET),
        (parts["choice-key"]["items"], grammar.CASE),
        (parts["carry-key"], grammar.CARRY),
        (parts["options-key"]["items"]["anyOf"][1], grammar.OPTION),
    ]:
        jsonschema.Draft7Validator.check_schema(schema)
        agree(schema, table)
    assert parts["node"]["dependencies"].keys() == grammar.KINDS.keys()
    for kind, table in grammar.KINDS.items():
        agree(parts[f"{kind}-node"], table, grammar.EVERY_NODE, ("id", kind))
    assert set(parts["id-key"]["not"]["enum"]) == grammar.RESERVED_IDS


def test_they_accept_sound_files():
    assert accepts(FLOW, EVERYTHING)
    nodes = """
        - { id: v, value: { n: 3, all: [input, size(input) + 1] }, when: input != '' }
        - { id: l, loop: v.ok, max: 2, gather: t, carry: { first: 0, next: l.carry + 1 },
            do: [{ id: t, tool: t, args: { on: true } }] }
        - { id: m, map-from: [1, 2], max: 2, concurrency: v.output.n,
            do: [{ id: f, flow: f, input: { n: item } }] }
    """
    assert accepts(FLOW, flow_text(nodes))
    for folder, schema in (("flows", FLOW), ("agents", AGENT)):
        shipped = list((files("rabbet") / "shipped" / folder).iterdir())
        assert shipped
        assert all(accepts(schema, path.read_text()) for path in shipped if path.is_file())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("retry: 2", "retry: '2'"),
        ("timeout: 90s", "timeout: 0s"),
        ("copies:", "copy:"),
        ("concurrency: 2", "concurrency: '2'"),
        ("item: input.goal", "item: [null]"),
        ("id: save", "id: input"),
        ("commit: pick", "commit: pick\n    check: x.sh"),
        ("    max: 3\n", ""),
        ("goal: string", "goal: strng"),
        ("[left, {", "[{"),
    ],
)
def test_a_flow_that_the_reader_refuses(old, new):
    text = EVERYTHING.replace(old, new)
    assert read_flow(Source("main.md", text)).report.faults
    assert not accepts(FLOW, text)


@pytest.mark.parametrize(
    "head", ["tools: 3\n", "max-steps: 0\n", "mcp: [a]\n", "temperature: hot\n"]
)
def test_an_agent_that_the_reader_refuses(head):
    with pytest.raises(FlowFaults, match="key-type"):
        read_agent(Source("a.md", agent_text("a", head)))
    assert not accepts(AGENT, agent_text("a", head))
