"""Reads a flow file, and finds the faults that can be seen without looking at another file."""

from pathlib import PurePath
from unicodedata import normalize

from msgspec import Struct

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.read import grammar, limits
from rabbet.flow.read.broken_names import BrokenNames
from rabbet.flow.read.document import KeyWatcher
from rabbet.flow.read.frontmatter import frontmatter, report_on
from rabbet.flow.read.mapping import MappingReader
from rabbet.flow.read.named_types import FindClass, NamedTypes
from rabbet.flow.read.node_reader import NodeReader
from rabbet.flow.read.parsed import ParsedNode, ParsedSequence
from rabbet.flow.read.report import Report
from rabbet.flow.read.sections import attach_sections, warn_of_placeholders_in_questions
from rabbet.flow.read.yaml_value import Written
from rabbet.flow.snapshot import Reading, Source
from rabbet.values import ValueType


class FlowFile(Struct, frozen=True):
    """A flow file that has been read. It may have faults.

    Attributes:
        report: The faults found so far. The checker adds its own.
        keys: The frontmatter's keys.
        budget: The keys under `budget`, if it has one.
        root: The top-level nodes.
        drafts: Every node at any depth, not yet checked, in written order.
        by_id: The nodes that have a usable id.
        doubts: The ids that already have a fault.
        classes: The Python classes that it names as types.
        reading: The first reading of its tools' results that its own types allow.
    """

    report: Report
    keys: MappingReader
    budget: MappingReader | None
    root: ParsedSequence
    drafts: list[ParsedNode]
    by_id: dict[str, ParsedNode]
    doubts: BrokenNames
    classes: dict[str, ValueType] = {}
    reading: Reading = "plain"


def canonical(name: str) -> str:
    """A name in Unicode NFC, since file systems and editors differ in how they encode accents."""
    return normalize("NFC", name)


def name_of(path: str | PurePath) -> str:
    """The name that a flow or agent has by its file's name."""
    return canonical(PurePath(path).stem)


def read_flow(
    source: Source, saved_format: int | None = None, find_class: FindClass | None = None
) -> FlowFile:
    """Read a flow file. Its faults are left in the result's `report`.

    Args:
        source: The file's path and text.
        saved_format: The snapshot's `format`, if the file comes from one. See `Report`.
        find_class: Gives the type of a class in `tools/`.

    Raises:
        FlowFaults: The file cannot be read at all.
    """
    report = report_on(source, saved_format)
    written, body = frontmatter(report, "not-a-flow", _counting_ids(report))
    if "nodes" not in written.keys and PurePath(source.path).parent.name == "agents":
        cure = "name it in a flow's node, as `agent: NAME`"
        raise report.refusal("not-a-flow", report.line(1), f"this is an agent file; {cure}")
    keys = MappingReader(report, written)
    types = NamedTypes(keys, find_class)
    keys.read_closed(grammar.FLOW.forms | {"input": types.input}, grammar.FLOW.required, "a flow")
    _check_name(keys, name_of(source.path))
    if budget := keys.get("budget") and keys.nested("budget", keys.get("budget")):
        budget.read_closed(grammar.BUDGET.forms, grammar.BUDGET.required, "`budget`")

    reader, root = NodeReader(report, types.output), ParsedSequence(None, "")
    reader.sequence(keys, "nodes", keys.get("nodes"), root)
    if report.faults:  # A fault may have left nodes unread, and their ids may be used elsewhere.
        reader.broken_names.names |= _ids_in(written) - reader.by_id.keys()
    if keys.get("nodes"):
        attach_sections(reader, body)
        warn_of_placeholders_in_questions(reader)
    return FlowFile(
        report,
        keys,
        budget,
        root,
        reader.nodes,
        reader.by_id,
        reader.broken_names,
        types.classes,
        types.reading,
    )


def _counting_ids(report: Report) -> KeyWatcher:
    """Stop parsing as soon as a flow has too many nodes, since parsing is most of the cost."""
    ids = 0

    def watch(key: Written, outer: list[str]) -> None:
        nonlocal ids
        is_in_a_type = not {"input", "output", "value", "args", "types"}.isdisjoint(outer)
        ids += key.value == "id" and outer[-1:] in (["nodes"], ["do"]) and not is_in_a_type
        if ids > limits.MAX_NODES:
            report.over_limit(key, limits.TOO_MANY, "nodes")

    return watch


def _check_name(keys: MappingReader, stem: str) -> None:
    if (name := keys.get("name")) and canonical(name) != stem:
        cure = f"write {quoted(f'name: {stem}')}, or rename the file"
        message = f"the flow is named {quoted(name)}, and its file {quoted(stem)}; {cure}"
        keys.fault("name-mismatch", "name", message, keys.written.entry("name"))


def _ids_in(written: Written) -> set[str]:
    ids = (each.value["id"].value for each in written.mappings() if "id" in each.keys)
    return {id for id in ids if isinstance(id, str)}
