"""A type as a tree of form controls, and what was typed into them as a value of that type.

The server keeps nothing between requests. A list's rows are named by keys in a hidden field, so
that a row keeps its name, and in a browser its chosen file, when another row is removed.
"""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from rabbet.dashboard.playground.posted import Posted
from rabbet.dashboard.typed_json import typed_json
from rabbet.runtime.files import MAX_FILE_BYTES
from rabbet.tables.cells import cell_value
from rabbet.values import describe, mismatch
from rabbet.values.display import as_text
from rabbet.values.types import (
    BooleanType,
    DateTimeType,
    DateType,
    DecimalType,
    EnumType,
    Field,
    FileType,
    IntegerType,
    JsonType,
    ListType,
    NumberType,
    ObjectType,
    StringType,
)
from rabbet.values.wording import ValuePath, with_path

MOST_ROWS = 200
ABSENT: Any = object()

_KINDS = {
    ObjectType: "object",
    ListType: "list",
    BooleanType: "choice",
    EnumType: "choice",
    FileType: "file",
    DateType: "date",
    JsonType: "json",
    **dict.fromkeys((NumberType, IntegerType, DecimalType, DateTimeType), "line"),
}
_EXAMPLES = {DateTimeType: "2031-01-31T09:30:00Z", DecimalType: "12.50"}


class Control(Struct):
    """One value's place in a form."""

    name: str
    label: str
    field: Field
    text: str = ""
    """What was typed. For a list, its rows' keys; for an optional group, whether it is given."""
    children: list["Control"] = []
    error: str = ""
    path: ValuePath = ()

    @property
    def kind(self) -> str:
        return _KINDS.get(type(self.field.type), "text")

    @property
    def is_optional_group(self) -> bool:
        """Such a group has a switch, since an empty list differs from one that is left out."""
        return self.kind in ("object", "list") and self.field.may_be_left_out

    @property
    def is_left_out(self) -> bool:
        return self.is_optional_group and not self.text

    @property
    def has_room(self) -> bool:
        most = getattr(self.field.type, "max_items", None)
        return len(self.children) < min(MOST_ROWS, MOST_ROWS if most is None else most)

    @property
    def choices(self) -> tuple[str, ...]:
        return getattr(self.field.type, "values", ("true", "false"))

    @property
    def hint(self) -> str:
        field = self.field
        is_told = self.kind in ("line", "json")
        words = ["JSON" if self.kind == "json" else describe(field.type)] if is_told else []
        if field.has_default:
            words.append(f"by default {' '.join(as_text(field.default).split()):.80}")
        elif field.may_be_left_out:
            words.append("optional")
        return ", ".join(words)

    @property
    def example(self) -> str:
        return _EXAMPLES.get(type(self.field.type), "")

    def walk(self) -> Iterator["Control"]:
        yield self
        for child in self.children:
            yield from child.walk()


def build(name: str, label: str, field: Field, texts: dict[str, str]) -> Control:
    """The controls as they were posted, after any click on a button that adds or removes one."""
    control, type = Control(name, label, field, texts.get(name, "")), field.type
    if control.is_optional_group:
        is_given = texts.get("add") == name or (control.text and texts.get("remove") != name)
        control.text = (control.text or "given") if is_given else ""
        if not is_given:
            return control
    if isinstance(type, ObjectType):
        control.children = [
            build(f"{name}.{quote(key, safe='').replace('.', '%2E')}", key, part, texts)
            for key, part in type.fields.items()
            if not part.computed
        ]
    elif isinstance(type, ListType):
        keys = _row_keys(name, type, texts)
        control.text = ",".join(["rows", *map(str, keys)])
        control.children = [
            build(f"{name}.{key}", f"{label} {at}", Field(type.item), texts)
            for at, key in enumerate(keys, 1)
        ]
    return control


def _row_keys(name: str, type: ListType, texts: dict[str, str]) -> list[int]:
    if not texts.get(name):
        return list(range(min(type.min_items or 1, MOST_ROWS)))
    keys = [*dict.fromkeys(map(int, re.findall("[0-9]{1,9}", texts[name][:5000])))]
    if texts.get("add") == name:
        keys.append(max(keys, default=-1) + 1)
    return [key for key in keys if texts.get("remove") != f"{name}.{key}"][:MOST_ROWS]


def read(control: Control, posted: Posted, path: ValuePath = ()) -> Any:
    """The value, or `ABSENT`. Each control whose value is at fault is given its `error`."""
    control.path, type = path, control.field.type
    if control.is_left_out:
        return ABSENT
    if isinstance(type, ObjectType):
        parts = {each.label: read(each, posted, (*path, each.label)) for each in control.children}
        return {key: part for key, part in parts.items() if part is not ABSENT}
    if isinstance(type, ListType):
        if len(control.children) < (type.min_items or 0):
            control.error = f"Give at least {type.min_items}."
        return [read(each, posted, (*path, at)) for at, each in enumerate(control.children)]
    try:
        value = _file(control, posted) if isinstance(type, FileType) else _scalar(control)
    except ValueError as error:
        control.error = str(error)
        return ABSENT
    if value is ABSENT and not control.field.may_be_left_out:
        asked = {"file": "Choose a file.", "choice": "Choose one."}
        control.error = asked.get(control.kind, "Fill this in.")
    return value


def _file(control: Control, posted: Posted) -> Any:
    """Only an upload is a file. Text under its name is never read, as it would be a path."""
    if not (files := posted.files.get(control.name)):
        return ABSENT
    file = files[0]
    if len(file.data) > MAX_FILE_BYTES:
        raise ValueError(f"{file.name:.200} is over {MAX_FILE_BYTES >> 20} MB: split or shrink it.")
    return {"name": file.name, "media_type": file.media_type, "data": b64encode(file.data).decode()}


def _scalar(control: Control) -> Any:
    type, text = control.field.type, control.text
    if not text.strip():
        return ABSENT
    if isinstance(type, JsonType):
        try:
            return typed_json(text)
        except ValueError as error:
            raise ValueError(f"This is not JSON: {error}") from None
    is_as_typed = isinstance(type, StringType | EnumType)
    value = text if is_as_typed else cell_value(text.strip(), type, ",")
    if why := mismatch(value, type):
        raise ValueError(why)
    return value


def place_problems(root: Control, message: str) -> None:
    """Put each problem of a `Mismatch`'s message beside the control that its path names."""
    depth = len(root.path)
    by_prefix = {
        with_path(each.path[depth:], ""): each for each in root.walk() if each.path[depth:]
    }
    control = root
    for problem in message.split("; "):
        prefix = next((each for each in by_prefix if problem.startswith(each)), "")
        control = by_prefix.get(prefix, control)  # A problem may itself have a semicolon.
        control.error = "; ".join(filter(None, [control.error, problem.removeprefix(prefix)]))
