"""Compares outputs with expected values, and checks that a type allows an expected value."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from rabbet.evals.numbers import DecimalText, are_equal
from rabbet.evals.typed_data import ImpliedTag, TimeText, Unordered
from rabbet.flow.conditions.errors import NoValue
from rabbet.flow.conditions.times import to_timestamp
from rabbet.tables.text import comparable, preview
from rabbet.values import Mismatch, mismatch
from rabbet.values.formats import DATE_FORMAT, DATETIME_FORMAT, Format
from rabbet.values.refining import map_parts
from rabbet.values.types import TEXT, DateTimeType, DateType, Field, ObjectType, TextType, ValueType


def text_of(value: Any) -> str:
    """A string as it is, and any other JSON data as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def differences(
    expected: Any, actual: Any, *, whole: bool, ignore_case: bool = False, path: str = ""
) -> Iterator[str]:
    """Yield a message for each place where `actual` is not as expected.

    Unless `whole` is true, an object may have more fields than those expected, if any are. A null
    field counts as an absent one.
    """
    parts: list[tuple[str, Any, Any]] = []
    if isinstance(expected, dict) and isinstance(actual, dict):
        names = expected | actual if whole or not expected else expected
        parts = [
            (f"{path}.{name}", expected.get(name), actual.get(name))
            for name in names
            if name in expected or not isinstance(actual[name], ImpliedTag)
        ]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        if isinstance(actual, Unordered):
            actual = _lined_up(expected, actual, whole, ignore_case)
        parts = [(f"{path}[{at}]", item, actual[at]) for at, item in enumerate(expected)]
    elif not _equal(expected, actual, ignore_case):
        where = f"{path.removeprefix('.')}: " if path else ""
        yield f"{where}expected {preview(expected)}, got {preview(actual)}"
    for inner, wanted, got in parts:
        yield from differences(wanted, got, whole=whole, ignore_case=ignore_case, path=inner)


def _lined_up(expected: list[Any], items: list[Any], whole: bool, ignore_case: bool) -> list[Any]:
    """A set's items, each in the place of an expected one that it matches, if there is one."""
    left, placed = dict(enumerate(items)), {}
    for place, wanted in enumerate(expected):
        for at, item in left.items():
            if not any(differences(wanted, item, whole=whole, ignore_case=ignore_case)):
                placed[place] = left.pop(at)
                break
    others = iter(left.values())
    return [placed[place] if place in placed else next(others) for place in range(len(items))]


def _equal(expected: Any, actual: Any, ignore_case: bool) -> bool:
    if isinstance(actual, DecimalText):
        return bool(actual == expected)
    if isinstance(actual, TimeText):
        with suppress(NoValue):
            return to_timestamp(str(expected)) == to_timestamp(actual)
    if isinstance(actual, ImpliedTag | TimeText):
        actual = str(actual)
    kinds = {type(expected), type(actual)}
    if kinds == {str}:
        return comparable(expected, ignore_case) == comparable(actual, ignore_case)
    if kinds in ({float}, {int, float}):
        return are_equal(expected, actual)
    return len(kinds) == 1 and bool(expected == actual)


def why_impossible(expected: Any, output: ValueType | None, *, whole: bool) -> str | None:
    """Explain why no output of this type could match `expected`, or return None if one could."""
    if output is None:
        return None
    if isinstance(output, TextType):
        if isinstance(expected, str):
            return None
        return f"the output is untyped text, so it can never be {preview(expected)}: expect text"
    wrong = mismatch(expected, output if whole else _partial(output))
    if wrong and isinstance(output, ObjectType) and output.fields and isinstance(expected, str):
        return f"{wrong}; name the field, as in a column `expect.{next(iter(output.fields))}`"
    return wrong


def why_no_date(expected: Any, output: ValueType | None) -> str | None:
    """Name what is expected for a date or a datetime and is none, such as 31/01/2024."""

    def check(form: Format, given: Any, _: object) -> None:
        try:
            form.read(str(given))
        except ValueError:
            wanted = f"{form.noun} such as {form.example}"
            raise ValueError(f"expected {wanted}, got {preview(given)}") from None

    try:
        for kind, form in ((DateType, DATE_FORMAT), (DateTimeType, DATETIME_FORMAT)):
            map_parts(expected, output or TEXT, kind, partial(check, form))
    except Mismatch as wrong:
        return str(wrong)
    return None


def _partial(type: ValueType) -> ValueType:
    """The type with every field made optional, at any depth of objects."""
    if not isinstance(type, ObjectType):
        return type
    fields = {name: Field(_partial(field.type), True) for name, field in type.fields.items()}
    return replace(type, fields=fields)
