"""A folder as a table, in which each file is a row."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rabbet.agent import Agent
from rabbet.arguments import MAX_INPUT_BYTES
from rabbet.batches.columns import read_cell
from rabbet.batches.input_row import InputRow, checked_row
from rabbet.flow.faults import FlowFaults
from rabbet.runtime.loading import Program, input_from_text
from rabbet.values import as_json
from rabbet.values.classes import with_files
from rabbet.values.types import PATH, FileType, ObjectType, StringType, ValueType

MEDIA = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp")


def files_in(folder: Path) -> Iterator[Path]:
    """By name, at any depth, without links to folders, hidden files or Office's locks."""
    for name in sorted(os.listdir(folder)):  # noqa: PTH208
        path = folder / name
        if name.startswith((".", "~$")) or name.lower() in ("thumbs.db", "desktop.ini"):
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else files_in(path)
        elif path.is_file() or not path.exists():  # A broken link is a fault, when it is read.
            yield path


def row_of_file(program: Program, type: ValueType, file: Path, folder: Path) -> InputRow:
    """Raises `ValueError` or `OSError`."""
    name = as_json(str(file.relative_to(folder)))
    if _only_field(type)[1] == PATH:  # A workflow's `Path`.
        type = with_files(type)
    field, wanted = _only_field(type)
    is_media = isinstance(program, Agent) and file.suffix.lower() in MEDIA
    value: Any
    if isinstance(wanted, FileType):
        value = {field: f"./{name}"} if field else f"./{name}"
    elif file.stat().st_size > MAX_INPUT_BYTES:
        raise ValueError("it is larger than 10 MB: split it, or move it away")
    elif is_media:
        value = name
    elif field and isinstance(wanted, StringType) and file.suffix.lower() != ".json":
        value = {field: _text(file)}
    elif isinstance(type, ObjectType):
        value = read_cell(_text(file), type, ",")
    else:
        try:
            value = input_from_text(program, _text(file))
        except FlowFaults as refusal:
            raise ValueError(refusal.faults[0].message) from None
    media = file if is_media else None
    return checked_row(program, type, name, {"file": name}, value, folder, media)


def _only_field(type: ValueType) -> tuple[str | None, ValueType]:
    """The one field that an object needs, with its type. For any other type, the type itself."""
    fields = type.fields if isinstance(type, ObjectType) else {}
    needed = [(name, field.type) for name, field in fields.items() if not field.may_be_left_out]
    return needed[0] if len(needed) == 1 else (None, type)


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig").rstrip()
    except UnicodeDecodeError:
        raise ValueError("this is not UTF-8 text: save it as UTF-8, or move it away") from None
