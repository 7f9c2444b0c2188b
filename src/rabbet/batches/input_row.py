"""A row that has passed its checks, and the digest by which it is known again."""

import hashlib
import json
from pathlib import Path
from typing import Any

from msgspec import Struct

from rabbet.batches.columns import launch_input
from rabbet.runtime.loading import Program
from rabbet.values import ValueType, as_json
from rabbet.values.files import is_path, map_files


class InputRow(Struct, frozen=True):
    where: str
    """Its line, or its file, for messages."""
    columns: dict[str, Any]
    """The row as it was written, which the output repeats."""
    input: Any
    media: str | None
    """The path of an image or a PDF for an agent."""
    files: list[str]
    """The paths of all the files that its run is given."""
    content: str
    """A digest of its input and its files' bytes, without their names or the program's defaults."""


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def checked_row(
    program: Program,
    type: ValueType,
    where: str,
    columns: dict[str, Any],
    value: Any,
    folder: Path,
    media: Path | None = None,
) -> InputRow:
    """The paths of the type's files are relative to `folder`. Raises `ValueError` or `OSError`."""
    files = [str(media)] if media else []

    def placed(given: Any, _: object) -> Any:
        if not is_path(given):
            return given
        files.append(str(folder / given))
        return files[-1]

    written = as_json(value)
    input = map_files(written, type, placed)
    launch_input(program, input)
    content = digest(_digest_of(str(media)) if media else _with_digests(input, files), [])
    return InputRow(where, as_json(columns), input, files[0] if media else None, files, content)


def _with_digests(value: Any, files: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_digests(each, files) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_digests(each, files) for each in value]
    return _digest_of(value) if value in files else value


def _digest_of(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
