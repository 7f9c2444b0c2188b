"""A folder as a table, in which each file is a row."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rabbet.agent import Agent
from rabbet.arguments import MAX_INPUT_BYTES
from rabbet.batches.columns import Columns, read_cell
from rabbet.batches.input_row import InputRow, checked_row
from rabbet.flow.faults import FlowFaults
from rabbet.runtime.loading import Program, input_from_text, only_field
from rabbet.values import as_json
from rabbet.values.classes import with_files
from rabbet.values.types import PATH, FileType, ObjectType, StringType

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


def row_of_file(program: Program, columns: Columns, file: Path, folder: Path) -> InputRow:
    """Raises `ValueError` or `OSError`."""
    name = as_json(str(file.relative_to(folder)))
    type = columns.type
    if only_field(type, columns.fixed)[1] == PATH:  # A workflow's `Path`.
        type = with_files(type)
    field, wanted = only_field(type, columns.fixed)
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
    value = columns.with_fixed(value)
    media = file if is_media else None
    return checked_row(program, type, name, {"file": name}, value, folder, media)


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig").rstrip()
    except UnicodeDecodeError:
        raise ValueError("this is not UTF-8 text: save it as UTF-8, or move it away") from None
