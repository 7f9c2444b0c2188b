"""Which of a table's columns give a program's input, and how a row becomes that input."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rabbet.agent import Agent
from rabbet.agent.inputs import user_message
from rabbet.errors import Refused
from rabbet.flow.faults import FlowFaults
from rabbet.runtime import Flow, Workflow
from rabbet.runtime.flow_input import checked_input
from rabbet.runtime.loading import Program, input_type, types_of
from rabbet.tables.cells import cell_value
from rabbet.tables.columns import ColumnPath, field_named, plain_name, put
from rabbet.tables.text import preview
from rabbet.values import as_json, describe, mismatch
from rabbet.values.classes import exact_type
from rabbet.values.files import is_path, map_files
from rabbet.values.types import (
    DateTimeType,
    DateType,
    Field,
    FileType,
    IntegerType,
    ObjectType,
    ValueType,
    has_class,
    holds,
)

Places = dict[str, tuple[ColumnPath, ValueType]]
"""The path and the type of each column that is read."""

WHOLE_INPUT = ("input", "prompt", "text")
"""The names of a column that holds an input which has no fields, the likeliest first."""

_SHORTENED = re.compile(r"-?[1-9][.,][0-9]{1,5}E\+(1[1-9]|[2-9][0-9])")
"""How spreadsheets save an integer of 12 or more digits, such as an order's number."""


def output_type(program: Program) -> ValueType | None:
    """Its fields are the output's columns, even if one is a decimal or a dict."""
    if (type := types_of(program)[1]) or isinstance(program, Flow):
        return type
    with suppress(TypeError):
        type = exact_type(
            program.output if isinstance(program, Agent) else program.function.returns
        )
    return type


def launch_input(program: Program, value: Any) -> Any:
    """What `launch` takes for a row's value. Raises `ValueError` if the value does not fit."""
    try:
        if isinstance(program, Agent):
            if not user_message(value, {}).text.strip():
                raise ValueError("the prompt is empty: fill it in, or delete the row")
            return value
        if isinstance(program, Flow):
            checked_input(program.checked, value)
            return value
        return program.input_from((value,), {})
    except FlowFaults as refusal:
        # On every line, the whole type would bury the cause.
        opening = f"the input does not fit `{describe(input_type(program))}`: "
        raise ValueError(refusal.faults[0].message.removeprefix(opening)) from None
    except TypeError as error:
        raise ValueError(str(error)) from None


class Columns:
    """A row's other columns are not read, and are copied to the output.

    Args:
        program: What the rows are for.
        chosen: The column that holds the whole input, if the user has named one.
        inputs: The fields that are the same for every row. Raises `Refused` if one does not fit.
    """

    def __init__(self, program: Program, chosen: str | None, inputs: Mapping[str, Any]) -> None:
        self.type = input_type(program)
        self.fixed = dict(_fixed(name, value, self.type) for name, value in inputs.items())
        # Elsewhere a validator may accept a value that its field's type alone would not.
        self._is_plain = isinstance(program, Flow) and not has_class(self.type)
        self._chosen = chosen
        self._has_fields = isinstance(self.type, ObjectType) and not chosen
        own = [*program.function.hints] if isinstance(program, Workflow) else []
        usual = ("input",) if self._has_fields else (*(own if len(own) == 1 else ()), *WHOLE_INPUT)
        self._whole = [plain_name(name) for name in ((chosen,) if chosen else usual)]

    @property
    def wanted(self) -> str:
        """The header that would do, for a message."""
        if self._has_fields and isinstance(self.type, ObjectType):
            return f"a header with the input's fields: `{','.join(self.type.fields)}`"
        if self._chosen:
            return f"a column named `{self._chosen}`"
        return "a column named `input`, or say which column holds the input, with --column"

    def count_known(self, names: list[str]) -> int:
        """How many of the input's columns a line names."""
        return len({place[0] for name in names if (place := self._place(name))})

    def accept_only_column(self, name: str) -> None:
        if not (self._has_fields or self._chosen):
            self._whole = [plain_name(name)]

    def places(self, names: Iterable[str]) -> Places:
        """Raises `ValueError`."""
        found = [(name, place) for name in names if (place := self._place(name))]
        if not self._has_fields and found:
            best = min((plain_name(name) for name, _ in found), key=self._whole.index)
            found = [each for each in found if plain_name(each[0]) == best]
        for at, (name, (path, _)) in enumerate(found):
            if path and path[0] in self.fixed:
                raise ValueError(f"`{name}` is a column, and is also set for every row: keep one")
            for other, (earlier, _) in found[:at]:
                if path[: len(earlier)] == earlier[: len(path)]:
                    raise ValueError(f"`{other}` and `{name}` give the same value: keep one")
        return dict(found)

    def lacking(self, names: list[str], *, required: bool) -> Iterator[str]:
        """A message for each field that seems misspelt, and for each missing one if `required`."""
        places = self.places(names)
        others = {plain_name(name): name for name in names if name and name not in places}
        paths = [*(path for path, _ in places.values()), *((name,) for name in self.fixed)]
        for path, field in _without_column(self.type, paths) if self._has_fields else ():
            name = ".".join(path)
            if near := get_close_matches(plain_name(name), others, 1, cutoff=0.8):
                yield f"column `{others[near[0]]}`: did you mean `{name}`? If not, rename it"
            elif required and not field.may_be_left_out:
                yield f"no column is named `{name}`: add it, of type {describe(field.type)}"

    def value(self, given: Mapping[ColumnPath, Any]) -> Any:
        """The input, from the values that a row has. Raises `ValueError`."""
        if () in given:
            return self.with_fixed(given[()])
        if not self._has_fields:
            raise ValueError("this row has no input: fill it in, or delete the row")
        value = dict(self.fixed)
        for path, each in given.items():
            put(value, path, each)
        return value

    def with_fixed(self, value: Any) -> Any:
        if not (self.fixed and isinstance(value, dict)):
            return value
        if twice := sorted(value.keys() & self.fixed.keys()):
            raise ValueError(f"`{twice[0]}` is given here, and is also set for every row: keep one")
        return value | self.fixed

    def problems(self, places: Places, given: Mapping[ColumnPath, Any]) -> Iterator[str]:
        """What is wrong with each column's value, by the column's own name."""
        fields = self.type.fields if isinstance(self.type, ObjectType) else {}
        for name, (path, type) in places.items():
            if path not in given:
                if len(path) == 1 and not fields[path[0]].may_be_left_out:
                    yield f"column `{name}` is empty: fill it in, with type {describe(type)}"
            elif path and self._is_plain and not holds(type, FileType):
                yield from (
                    [f"column `{name}`: {why}"] if (why := mismatch(given[path], type)) else []
                )

    def _place(self, name: str) -> tuple[ColumnPath, ValueType] | None:
        if self._has_fields:
            own = name[6:] if name.lower().startswith("input.") else name
            if found := _field_at(name, self.type) or _field_at(own, self.type):
                return found
        return ((), self.type) if name and plain_name(name) in self._whole else None


def read_cell(cell: str, type: ValueType, delimiter: str) -> Any:
    value = cell_value(cell, type, delimiter)
    # A workflow would take a spreadsheet's count of days for one of seconds since 1970.
    if isinstance(type, DateType | DateTimeType) and (why := mismatch(value, type)):
        raise ValueError(why)
    if isinstance(type, IntegerType) and _SHORTENED.fullmatch(cell):
        cure = "format the column as a number with no decimals, and save it again"
        raise ValueError(f"{preview(cell)} has lost digits, as a spreadsheet shows it: {cure}")
    return value


def _fixed(name: str, value: Any, type: ValueType) -> tuple[str, Any]:
    """Text is read as a cell is, except that a path is relative to the working directory."""
    if not isinstance(type, ObjectType) or not (field := field_named(name, type)):
        raise Refused(f"the input has no field `{name}` to set: it is {describe(type)}")
    wanted = type.fields[field].type
    try:
        value = read_cell(value, wanted, ",") if value and isinstance(value, str) else value
        return field, map_files(as_json(value), wanted, _absolute)
    except ValueError as error:
        raise Refused(f"`{name}`, which is set for every row: {error}") from None


def _absolute(given: Any, _: object) -> Any:
    return str(Path(given).absolute()) if is_path(given) else given


def _field_at(name: str, type: ValueType) -> tuple[ColumnPath, ValueType] | None:
    """`address.city` is a field of a field, unless one field has that whole name."""
    if not isinstance(type, ObjectType):
        return None
    if field := field_named(name, type):
        return (field,), type.fields[field].type
    first, _, rest = name.partition(".")
    if (field := field_named(first, type)) and (inner := _field_at(rest, type.fields[field].type)):
        return (field, *inner[0]), inner[1]
    return None


def _without_column(
    type: ValueType, paths: list[ColumnPath], outer: ColumnPath = ()
) -> Iterator[tuple[ColumnPath, Field]]:
    if outer in paths or not isinstance(type, ObjectType):
        return
    for name, field in type.fields.items():
        path = (*outer, name)
        if any(each[: len(path)] == path for each in paths):
            yield from _without_column(field.type, paths, path)
        elif not field.computed:
            yield path, field
