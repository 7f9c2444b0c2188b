"""Converters for the values of keys, such as a count, a duration or a list of names.

Each is called a form. It takes a YAML value and returns the Python value, or raises `WrongForm`.
None converts between types, so `"2"` is not a count.

A form that raises leaves its key without a value, which refuses a saved run too. To refuse values
that earlier releases took, wrap the form in `restricted`.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from rabbet.flow.read.yaml_value import Written
from rabbet.sandbox import Sandbox, is_full_path
from rabbet.values import ValueType, parse_type

Form = Callable[[Written], Any]

THINKING_LEVELS = ("off", "none", "minimal", "low", "medium", "high", "xhigh", "max")

_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LARGEST_COUNT = 2**53


class WrongForm(Exception):
    """A value is not what its key takes.

    Args:
        written: The value, or the part of it, that is wrong.
        wanted: What to write instead, as the end of the sentence "write …".
        usable: What was read, if it only breaks a rule and a run could still use it.
    """

    def __init__(self, written: Written, wanted: str, usable: Any = None) -> None:
        self.written = written
        self.wanted = wanted
        self.usable = usable


def restricted(form: Form, allows: Callable[[Any], bool], wanted: str) -> Form:
    """Add a rule to a key's form: new files must meet it, and saved ones keep their value.

    Put it around the form of the whole value, and not around that of a list's items.
    """

    def read(written: Written) -> Any:
        if not allows(value := form(written)):
            raise WrongForm(written, wanted, value)
        return value

    return read


def anything(written: Written) -> Written:
    return written


def located_text(wanted: str) -> Callable[[Written], Written]:
    """A form for a string that is not blank. It keeps the position, for faults found later."""

    def read(written: Written) -> Written:
        if isinstance(written.value, str) and written.value.strip():
            return written
        cure = "" if isinstance(written.value, str | None) else " (if this is text, quote it)"
        raise WrongForm(written, wanted + cure)

    return read


def list_of(item: Form, wanted: str, least: int = 0) -> Form:
    def read(written: Written) -> list[Any]:
        if not isinstance(written.value, list) or len(written.value) < least:
            raise WrongForm(written, wanted)
        return [item(each) for each in written.value]

    return read


def mapping(wanted: str, least: int = 0) -> Callable[[Written], Written]:
    def read(written: Written) -> Written:
        if not isinstance(written.value, dict) or len(written.value) < least:
            raise WrongForm(written, wanted)
        return written

    return read


def flag_or_mapping(wanted: str) -> Callable[[Written], Written]:
    def read(written: Written) -> Written:
        return written if isinstance(written.value, bool) else mapping(wanted)(written)

    return read


def count(least: int) -> Form:
    wanted = f"a whole number, {least} or more, without quotes"

    def read(written: Written) -> int:
        value = written.value
        if type(value) not in (int, float) or not least <= value < math.inf or value % 1:
            raise WrongForm(written, wanted)
        return int(value)

    return restricted(read, lambda value: value < _LARGEST_COUNT, wanted)


def amount(written: Written) -> float:
    if type(written.value) not in (int, float) or not 0 <= written.value < math.inf:
        raise WrongForm(written, "a number, 0 or more, without quotes")
    return float(written.value)


def thinking(written: Written) -> str | int:
    """Read a reasoning level, or a number of thinking tokens."""
    if written.value in THINKING_LEVELS:
        return "none" if written.value == "off" else str(written.value)
    try:
        return int(count(0)(written))
    except WrongForm:
        levels = ", ".join(f"`{level}`" for level in THINKING_LEVELS)
        raise WrongForm(written, f"one of {levels}, or a number of tokens") from None


def money(written: Written) -> float:
    if type(written.value) not in (int, float) or not 0 < written.value < math.inf:
        raise WrongForm(written, "a number above 0, without quotes or a currency sign")
    return float(written.value)


def flag(written: Written) -> bool:
    if not isinstance(written.value, bool):
        raise WrongForm(written, "`true` or `false`, without quotes")
    return written.value


def duration(written: Written) -> float:
    parts = _DURATION.fullmatch(written.value) if isinstance(written.value, str) else None
    if not parts or not float(parts[1]):
        raise WrongForm(written, "a duration above 0, such as `90s`, `10m`, `1h` or `2d`")
    return float(parts[1]) * _SECONDS[parts[2]]


def on_fail(written: Written) -> bool:
    if written.value != "continue":
        raise WrongForm(written, "`continue` (leave it out to let a failure climb)")
    return True


def sandbox(written: Written) -> Sandbox | bool:
    if isinstance(written.value, bool):
        return written.value and Sandbox()
    if not isinstance(written.value, dict) or written.value.keys() - {"read", "env"}:
        raise WrongForm(written, "`true`, or `{ read: [PATH], env: [NAME] }` with either key")
    rules = {
        "read": (is_full_path, "a list of paths that start with `/` or `~/`"),
        "env": (str.isidentifier, "a list of environment variables' names"),
    }
    lists = {}
    for key, given in written.value.items():
        allows, wanted = rules[key]
        lists[key] = list_of(text, wanted)(given)
        if not all(map(allows, lists[key])):
            raise WrongForm(given, wanted)
    return Sandbox(**lists)


def schema(written: Written) -> ValueType:
    return parse_type(written.plain())


def text(written: Written) -> str:
    return str(located_text("text")(written).value)


name = located_text("a name")
address = located_text("an address, such as `input` or `sort.output.kind`")
condition = located_text("a condition, such as `review.output.approved`")
addresses = list_of(address, "a list of addresses, such as `[input, sort]`")


def value(written: Written) -> Written:
    """An address, an expression, or a list or mapping of them."""
    given = written.value
    if isinstance(given, list | dict):
        for part in given.values() if isinstance(given, dict) else given:
            value(part)
    elif (
        given is None or not str(given).strip() or given != given or given in (math.inf, -math.inf)
    ):
        quoting = "inside `[ ]` or `{ }`, put an expression that has a comma in quotes"
        raise WrongForm(
            written, f"an address or an expression, such as `input` or `\"''\"`; {quoting}"
        )
    return written


def concurrency(written: Written) -> int | Written:
    """A count, or an expression that gives one."""
    is_expression = isinstance(written.value, str) and re.search(r"[^\W\d]", written.value)
    return written if is_expression else int(count(1)(written))


def names(written: Written) -> list[Written]:
    """Read names from a list, or from one string with commas between them."""
    if not isinstance(written.value, str):
        return list(list_of(name, "a list of names, or names with commas between")(written))
    found = re.finditer(r"[^,\s]+(?: +[^,\s]+)*", written.value)
    on_one_line = written.style not in ("|", ">")
    start = written.column + bool(written.style)
    return [
        Written(each[0], written.line, start + each.start() if on_one_line else written.column)
        for each in found
    ]
