"""Parses YAML 1.2 into `Written` values, which keep their positions.

They are built from the parser's events, with no recursion, so that an alias bomb or a thousand
brackets is refused before it is expanded.
"""

import re
from collections.abc import Callable
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from rabbet.flow.faults import FlowFaults
from rabbet.flow.read import limits, yaml_errors
from rabbet.flow.read.report import Report
from rabbet.flow.read.yaml_value import Written

_MERGE = "<<"
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBERS: tuple[tuple[re.Pattern[str], Callable[[str], float]], ...] = (
    (re.compile(r"[-+]?[0-9]{1,99}"), int),
    (re.compile(r"0o[0-7]{1,99}|0x[0-9a-fA-F]{1,99}"), lambda text: int(text, 0)),
    (re.compile(r"[-+]?(\.[0-9]++|[0-9]++(\.[0-9]*+)?)([eE][-+]?[0-9]++)?"), float),
    (
        re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"),
        lambda text: float(text.replace(".", "")),
    ),
)

KeyWatcher = Callable[[Written, list[str]], None]
"""Called with each key as it is parsed and the keys that lead to it. It may raise `FlowFaults`."""


def read_yaml(
    report: Report, start: int = 0, end: int | None = None, watch: KeyWatcher | None = None
) -> Written:
    """Parse a file, or some of its lines, as one YAML document.

    Args:
        report: The file's report, which has its lines and collects the faults.
        start: The index of the first line to parse.
        end: The index just after the last line. By default, the end of the file.
        watch: Called with each key as it is parsed.

    Raises:
        FlowFaults: The YAML is malformed or too large.
    """
    text = "\n" * start + "\n".join(report.lines[start:end]) + "\n"
    builder = _Builder(report, watch)
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            builder.take(event)
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        # The last three are how the parser refuses some escapes and directives.
        where, message = yaml_errors.explain(error, text, builder.latest)
        if all(fault.line != where.line for fault in report.faults):
            report.add("yaml-syntax", where, "", message)
        report.cannot_build(where, "")
    if report.faults:
        raise FlowFaults(report.in_order())
    return builder.root or Written(None, start + 1, 1)


def _scalar(text: str, style: str) -> Any:
    if style == '"':  # JSON writes a character past U+FFFF as two escapes.
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    if style:
        return text
    if text in _WORDS:
        return _WORDS[text]
    return next((number(text) for form, number in _NUMBERS if form.fullmatch(text)), text)


class _OpenCollection:
    """A list or mapping whose end has not come yet."""

    def __init__(self, written: Written) -> None:
        self.written = written
        self.key: Written | None = None
        self.repeats = False

    @property
    def wants_key(self) -> bool:
        return self.key is None and isinstance(self.written.value, dict)


class _Builder:
    """Assembles the values from the parser's events, with a stack of the open collections."""

    def __init__(self, report: Report, watch: KeyWatcher | None) -> None:
        self.root: Written | None = None
        self.latest = Written(None, 1, 1)
        self._report = report
        self._watch = watch
        self._open: list[_OpenCollection] = []
        self._anchors: dict[str, Written] = {}
        self._size = 0

    def take(self, event: Any) -> None:
        here = self.latest = Written(None, event.start_mark.line + 1, event.start_mark.column + 1)
        if isinstance(event, events.CollectionEndEvent):
            self._add(self._merged(self._open.pop().written))
        elif isinstance(event, events.AliasEvent):
            self._add(self._counted(self._aliased(event.anchor, here), here))
        elif isinstance(event, events.NodeEvent):
            self._begin(event, here)
        elif isinstance(event, events.DocumentStartEvent) and self.root:
            raise self._malformed(here, "a second YAML document starts here; remove the marker")

    def _malformed(self, where: Written, message: str) -> FlowFaults:
        return self._report.refusal("yaml-syntax", where, message)

    def _begin(self, event: Any, here: Written) -> None:
        if event.ctag is not None:
            self._report.add("yaml-syntax", here, "", yaml_errors.TAG)
            self._report.cannot_build(here, "")  # The tag would be dropped.
        if event.anchor is not None:
            self._anchors[event.anchor] = here
        if isinstance(event, events.ScalarEvent):
            here.style, here.size = event.style or "", len(event.value) or 1
            is_key = self._open and self._open[-1].wants_key
            here.value = _scalar(event.value, here.style or ("'" if is_key else ""))
            self._add(self._counted(here, here))
        else:
            here.value, here.depth = {} if isinstance(event, events.MappingStartEvent) else [], 1
            self._open.append(_OpenCollection(self._counted(here, here)))

    def _aliased(self, anchor: str, here: Written) -> Written:
        if (target := self._anchors.get(anchor)) is None:
            raise self._malformed(here, yaml_errors.unknown_anchor(anchor))
        if any(each.written is target for each in self._open):
            message = "this alias is inside its own anchor, so it never ends; write the value out"
            raise self._report.refusal("too-large", here, message)
        return target

    def _counted(self, written: Written, here: Written) -> Written:
        self._size += written.size
        if self._size > limits.MAX_BYTES:
            message = "with its aliases written out, this is larger than 1 MB; use fewer of them"
            self._report.over_limit(here, message)
        if len(self._open) + written.depth > limits.MAX_YAML_DEPTH:
            self._report.over_limit(here, limits.TOO_DEEP)
        return written

    def _add(self, item: Written) -> None:
        if not self._open:
            self.root = item
            return
        outer = self._open[-1]
        parent = outer.written
        parent.size += item.size
        parent.depth = max(parent.depth, item.depth + 1)
        if outer.wants_key:
            self._key(outer, item)
        elif outer.key is None:
            parent.value.append(item)
        else:
            parent.value[outer.key.value], outer.key = item, None

    def _key(self, outer: _OpenCollection, key: Written) -> None:
        if not isinstance(key.value, str):
            raise self._malformed(key, yaml_errors.COMPLEX_KEY)
        if self._watch:
            self._watch(key, [each.key.value for each in self._open if each.key])
        # A forgotten `-` repeats every key of an item, and is one mistake.
        if (first := outer.written.keys.get(key.value)) and not outer.repeats:
            outer.repeats = key.value == "id"
            self._report.add("yaml-syntax", key, key.value, yaml_errors.repeated(first, key))
            self._report.cannot_build(key, key.value)  # The first value would be dropped.
        outer.written.keys[key.value] = outer.key = key

    def _merged(self, mapping: Written) -> Written:
        """Add the keys that `<<: *anchor` brings. The mapping's own keys win."""
        if _MERGE not in mapping.keys:
            return mapping
        key, merged = mapping.keys.pop(_MERGE), mapping.value.pop(_MERGE)
        for other in merged.value if isinstance(merged.value, list) else [merged]:
            if not isinstance(other.value, dict):
                raise self._malformed(key, "`<<` merges mappings; give it an alias of one")
            mapping.value, mapping.keys = other.value | mapping.value, other.keys | mapping.keys
        return mapping
