"""Validating JSON data against a JSON Schema.

The schema is the one that the model was shown, so flow types and Python types are checked by the
same rules and get the same messages. Only the keywords for structure and bounds are checked here.
For a Python type, pydantic checks the rest afterwards.
"""

import math
import operator
import re
from collections.abc import Sequence
from typing import Any

from rabbet.values.display import counted
from rabbet.values.json_data import MAX_DEPTH
from rabbet.values.numbers import WrittenNumber
from rabbet.values.schema_parts import DecimalSchema, TagSchema, tag_of
from rabbet.values.schema_parts import Schema as Schema
from rabbet.values.suggestions import nearest
from rabbet.values.wording import ValuePath, came, listed, quoted, with_path

_Problem = tuple[ValuePath, str]

_MOST_PROBLEMS = 20
_ANYTHING: Schema = {}
_NULL = {"type": "null"}
_SCALARS = {str: "string", int: "integer", bool: "boolean"}
_UNBOUNDED = {"type", "description", "default"}
_NOUNS = {
    "string": ("a string", "strings"),
    "number": ("a number", "numbers"),
    "integer": ("an integer", "integers"),
    "boolean": ("a boolean", "booleans"),
    "array": ("a list", "lists"),
    "object": ("an object", "objects"),
    "null": ("null", "nulls"),
}
_DATES = {
    "date": "a date such as 2031-01-31",
    "date-time": "a date and time such as 2031-01-31T09:30:00Z",
}
_NUMERAL = re.compile(r"[+-]?[\d.]+([eE][+-]?\d+)?")
_NUMBER_BOUNDS = (
    ("minimum", operator.ge, "at least"),
    ("maximum", operator.le, "at most"),
    ("exclusiveMinimum", operator.gt, "more than"),
    ("exclusiveMaximum", operator.lt, "less than"),
)


class Mismatch(ValueError):
    """A value does not match its type. The message names each wrong path."""


class _TooManyProblems(Exception):
    """Stops validation once there are more problems than an error message lists."""


def mismatch_error(problems: Sequence[_Problem]) -> Mismatch:
    lines = [with_path(path, problem) for path, problem in problems[:_MOST_PROBLEMS]]
    return Mismatch("; ".join([*lines, "and more"] if len(problems) > len(lines) else lines))


def validate(value: Any, schema: Schema) -> Any:
    """Return a normalised copy of `value`, or raise `Mismatch`.

    The copy leaves out a null that stands for an absent optional field, and has 3 for 3.0 where an
    integer is expected.
    """
    validated, problems = _Validator(schema.get("$defs", _ANYTHING), {}).attempt(value, schema, ())
    if problems:
        raise mismatch_error(problems)
    return validated


def without_null(schema: Schema) -> Schema:
    """The schema of `X`, given that of `X | None`."""
    if _NULL not in schema.get("anyOf", ()):
        return schema
    others = [branch for branch in schema["anyOf"] if branch != _NULL]
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    return (others[0] if len(others) == 1 else {"anyOf": others}) | rest


class _Validator:
    def __init__(
        self, definitions: Schema, tried: dict[tuple[ValuePath, int], tuple[Any, list[_Problem]]]
    ) -> None:
        self._definitions = definitions
        self._tried = tried
        self._problems: list[_Problem] = []

    def attempt(self, value: Any, schema: Schema, path: ValuePath) -> tuple[Any, list[_Problem]]:
        try:
            return self._check(value, schema, path), self._problems
        except _TooManyProblems:
            return value, self._problems

    def _report(self, path: ValuePath, problem: str) -> None:
        self._problems.append((path, problem))
        if len(self._problems) > _MOST_PROBLEMS:
            raise _TooManyProblems

    def _resolved(self, schema: Schema) -> Schema:
        while "$ref" in schema:
            schema = self._definitions.get(schema["$ref"].rpartition("/")[2], _ANYTHING)
        return schema

    def _check(self, value: Any, schema: Schema, path: ValuePath) -> Any:
        if schema.get("type") == _SCALARS.get(type(value), "") and schema.keys() <= _UNBOUNDED:
            return value  # Most values are this simple.
        schema = self._resolved(schema)
        if not self._has_right_kind(value, schema):
            self._report(path, f"expected {self._expected(schema)}, got {came(value)}")
        elif "anyOf" in schema:
            return self._union(value, schema["anyOf"], path)
        elif isinstance(value, str):
            self._size(len(value), schema, "minLength", "maxLength", "character", path)
            # Pydantic would take "20240101" as that many seconds after 1970.
            if (form := schema.get("format")) in _DATES and _NUMERAL.fullmatch(value):
                self._report(path, f"expected {_DATES[form]}, got {came(value)}")
        elif isinstance(value, int | float):
            return self._number(value, schema, path)
        elif value is not None and len(path) >= MAX_DEPTH:
            self._report(path, f"nested more than {MAX_DEPTH} levels deep")
        elif isinstance(value, list):
            return self._list(value, schema, path)
        elif isinstance(value, dict):
            return self._object(value, schema, path)
        return value

    def _has_right_kind(self, value: Any, schema: Schema) -> bool:
        """Whether `value` is of the right kind, whatever is inside it."""
        if "anyOf" in schema:
            return any(
                self._has_right_kind(value, self._resolved(each)) for each in schema["anyOf"]
            )
        if "enum" in schema:
            is_boolean = isinstance(value, bool)  # To Python, True is 1.
            return any(value == v and is_boolean == isinstance(v, bool) for v in schema["enum"])
        kinds = _kinds(value)
        return schema["type"] in kinds if "type" in schema else bool(kinds)

    def _expected(self, schema: Schema) -> str:
        schema = self._resolved(schema)
        if "anyOf" in schema:
            return " or ".join(dict.fromkeys(map(self._expected, schema["anyOf"])))
        if "enum" in schema:
            choices = listed(map(quoted, schema["enum"]))
            return f"one of {choices}" if len(schema["enum"]) > 1 else choices
        if item := self._resolved(schema.get("items", _ANYTHING)).get("type"):
            return f"a list of {_NOUNS[item][1]}"
        if fields := schema.get("properties"):
            return f"an object with {listed(fields)}"
        return _NOUNS[schema["type"]][0] if "type" in schema else "a JSON value"

    def _union(self, value: Any, branches: list[Schema], path: ValuePath) -> Any:
        failures, untagged = [], []
        for branch in map(self._resolved, branches):
            if not self._has_right_kind(value, branch):
                continue
            # Without this cache, a recursive union takes time exponential in its depth.
            key = (path, id(branch))
            if key not in self._tried:
                checker = _Validator(self._definitions, self._tried)
                self._tried[key] = checker.attempt(value, branch, path)
            validated, problems = self._tried[key]
            if problems:
                failures.append((_has_other_tag(value, branch), len(problems), problems))
            elif (tag := tag_of(branch)) and tag[0] not in value:
                untagged.append((*tag, validated))
            else:
                return validated
        if untagged:  # The tag may be left out if only one class fits.
            field, name, validated = untagged[0]
            if len(untagged) > 1:
                names = listed(quoted(name) for _, name, _ in untagged)
                self._report((*path, field), f"missing, expected one of {names}")
            return {field: name} | validated
        for problem in min(failures, key=lambda failure: failure[:2])[2]:
            self._report(*problem)
        return value

    def _size(
        self, size: int, schema: Schema, low: str, high: str, unit: str, path: ValuePath
    ) -> None:
        if size < schema.get(low, 0):
            self._report(path, f"expected at least {counted(schema[low], unit)}, got {size}")
        elif size > schema.get(high, size):
            self._report(path, f"expected at most {counted(schema[high], unit)}, got {size}")

    def _number(self, value: float, schema: Schema, path: ValuePath) -> float | str:
        for keyword, holds, words in _NUMBER_BOUNDS:
            if keyword in schema and not holds(value, schema[keyword]):
                self._report(path, f"expected {words} {schema[keyword]}, got {quoted(value)}")
        if isinstance(value, WrittenNumber):
            if isinstance(schema, DecimalSchema):
                return value.text
            value = float(value)
        elif isinstance(schema, DecimalSchema):
            return repr(value)  # Pydantic would pass a large integer through a float.
        return int(value) if schema.get("type") == "integer" else value

    def _list(self, value: list[Any], schema: Schema, path: ValuePath) -> list[Any]:
        self._size(len(value), schema, "minItems", "maxItems", "item", path)
        first, rest = schema.get("prefixItems", ()), schema.get("items", _ANYTHING)
        return [
            self._check(item, first[index] if index < len(first) else rest, (*path, index))
            for index, item in enumerate(value)
        ]

    def _object(self, value: dict[Any, Any], schema: Schema, path: ValuePath) -> dict[str, Any]:
        fields, required = schema.get("properties", _ANYTHING), schema.get("required", ())
        others = schema.get("additionalProperties", True)
        validated = {}
        for name, item in value.items():
            at, field = (*path, name), fields.get(name)
            if field is None and others is False:
                self._report(at, _unexpected(name, value, fields))
            elif field is None:
                validated[name] = self._check(item, _ANYTHING if others is True else others, at)
            elif name in required:
                validated[name] = self._check(item, field, at)
            elif item is not None:
                validated[name] = self._check(item, without_null(field), at)
            elif self._has_right_kind(None, self._resolved(field)):
                validated[name] = None
        for name in required:
            if name not in value and not isinstance(fields.get(name), TagSchema):
                expected = self._expected(fields.get(name, _ANYTHING))
                self._report((*path, name), f"missing, expected {expected}")
        return validated


def _kinds(value: Any) -> tuple[str, ...]:
    """The JSON Schema types that `value` has."""
    if isinstance(value, str):
        return ("string",)
    if isinstance(value, bool):
        return ("boolean",)
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return ("integer", "number")
    if isinstance(value, float):
        return ("number",) if math.isfinite(value) else ()
    if isinstance(value, dict):
        return ("object",)
    if isinstance(value, list):
        return ("array",)
    return ("null",) if value is None else ()


def _has_other_tag(value: Any, branch: Schema) -> bool:
    """Whether the value's tag field shows that it was meant for another branch of the union."""
    return any(
        len(field.get("enum", ())) == 1 and name in value and value[name] not in field["enum"]
        for name, field in branch.get("properties", _ANYTHING).items()
    )


def _unexpected(name: Any, value: dict[Any, Any], fields: Schema) -> str:
    if meant := nearest(str(name), (field for field in fields if field not in value)):
        return f"unexpected field (did you mean {meant}?)"
    return f"unexpected field, expected {f'only {listed(fields)}' if fields else 'none'}"
