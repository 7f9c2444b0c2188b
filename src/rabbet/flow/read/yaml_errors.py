"""Turns the YAML parser's errors into a position and a message that says what to do."""

import re

from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.read.yaml_value import Written

TAG = "YAML reads a value that starts with `!` as a tag, and tags are not allowed; quote it"
COMPLEX_KEY = "a key is plain text; if this is text that starts with a bracket, quote it"

_VALUE = re.compile(r"\s*+(?:- ++)*+(?:[\w?-]++: ++)?(.*)")
_LEFT_OPEN = ("while parsing a flow", "while scanning a quoted", "while scanning a simple key")


def repeated(first: Written, again: Written) -> str:
    cure = "remove one, or start a new item with `-`" if first.value == "id" else "remove one"
    lines = f"on line {first.line} and on line {again.line}"
    return f"the key {quoted(first.value)} is written twice, {lines}; {cure}"


def unknown_anchor(name: str) -> str:
    cure = f"set {quoted(f'&{name}')} above it, or if this is text, quote it"
    return f"{quoted(f'*{name}')} is an alias of no anchor; {cure}"


def explain(error: Exception, text: str, latest: Written) -> tuple[Written, str]:
    """Return the position and the message for an error.

    `latest` is the last thing that was parsed, which is used if the error has no position.
    """
    if isinstance(error, ReaderError):
        before = text[: error.position]
        where = Written(None, before.count("\n") + 1, len(before) - before.rfind("\n"))
        return where, f"the character U+{error.character:04X} is not allowed in YAML; remove it"
    if not isinstance(error, MarkedYAMLError) or error.problem_mark is None:
        return latest, "an escape or a directive here is not valid; use single quotes, or remove it"
    context, mark, lines = error.context or "", error.problem_mark, text.split("\n")
    problem = " ".join(str(error.problem).split())[:200]
    if context.startswith(_LEFT_OPEN) and error.context_mark.line != mark.line:
        mark, problem = error.context_mark, f"{problem} (by line {mark.line + 1})"
    where = Written(None, mark.line + 1, mark.column + 1)
    return where, _advice(lines[mark.line], context, problem)


def _advice(line: str, context: str, problem: str) -> str:
    value = _VALUE.sub(r"\1", line, count=1)
    if value.startswith("!"):
        return TAG
    if "'\\t'" in problem:
        return "YAML does not take a tab here; use spaces"
    if "\xa0" in line:
        return "this line has a no-break space, which is no space to YAML; type an ordinary one"
    if "escape" in problem:
        return f"{problem}; use single quotes, or double the backslash"
    if "quoted scalar" in context:
        return "this quote is never closed; close it"
    if "simple key" in context:
        return "this line is no `key: value`; add the colon and a space after it, or indent it"
    if "flow" in context:
        cure = "close each bracket, put commas between items, and if a value has `,:[]{}`, quote it"
        return f"{problem}; {cure}"
    if value.startswith(("'", '"')) and value[0] in value[1:-1]:
        return "text follows the closing quote; quote it whole, with the other kind of quotes"
    if "mapping values" in problem and (": " in value or value.endswith(":")):
        return "this value has a colon, which YAML reads as the end of a key; quote it"
    if value.startswith(tuple("@`%*&|>[{-?")):
        return f"{problem}; if the value is text that starts with `{value[0]}`, quote it"
    return f"{problem}; indent this line like its siblings, and check the line above for `key: `"
