"""Which of a table's columns give a program's input, and how a row becomes that input."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from rabbet.agent import Agent
from rabbet.agent.agent import user_message
from rabbet.flow.faults import FlowFaults
from rabbet.runtime import Flow, Workflow
from rabbet.runtime.flow_input import checked_input
from rabbet.runtime.loading import Program, input_type, types_of
from rabbet.tables.cells import cell_value
from rabbet.tables.columns import ColumnPath, field_named, plain_name, put
from rabbet.tables.text import preview
from rabbet.values import describe, mismatch
from rabbet.values.classes import exact_type
from rabbet.values.types import (
    DateTimeType,
    DateType,
    Field,
    IntegerType,
    ObjectType,
    ValueType,
)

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
    """

    def __init__(self, program: Program, chosen: str | None) -> None:
        self.type = input_type(program)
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

    def places(self, names: Iterable[str]) -> dict[str, tuple[ColumnPath, ValueType]]:
        """The path and the type of each column that is read. Raises `ValueError`."""
        found = [(name, place) for name in names if (place := self._place(name))]
        if not self._has_fields and found:
            best = min((plain_name(name) for name, _ in found), key=self._whole.index)
            found = [each for each in found if plain_name(each[0]) == best]
        for at, (name, (path, _)) in enumerate(found):
            for other, (earlier, _) in found[:at]:
                if path[: len(earlier)] == earlier[: len(path)]:
                    raise ValueError(f"`{other}` and `{name}` give the same value: keep one")
        return dict(found)

    def lacking(self, names: list[str], *, required: bool) -> Iterator[str]:
        """A message for each field that seems misspelt, and for each missing one if `required`."""
        places = self.places(names)
        others = {plain_name(name): name for name in names if name and name not in places}
        paths = [path for path, _ in places.values()]
        for path, field in _without_column(self.type, paths) if self._has_fields else ():
            name = ".".join(path)
            if near := get_close_matches(plain_name(name), others, 1, cutoff=0.8):
                yield f"column `{others[near[0]]}`: did you mean `{name}`? If not, rename it"
            elif required and not field.may_be_left_out:
                yield f"no column is named `{name}`: add it, of type {describe(field.type)}"

    def value(self, given: Mapping[ColumnPath, Any]) -> Any:
        """The input, from the values that a row has. Raises `ValueError`."""
        if () in given:
            return given[()]
        if not self._has_fields:
            raise ValueError("this row has no input: fill it in, or delete the row")
        value: dict[str, Any] = {}
        for path, each in given.items():
            put(value, path, each)
        return value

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
