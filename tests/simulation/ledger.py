"""The ledger: what really happened, kept outside the store so that the store can be judged."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct


class Line(Struct, frozen=True):
    """One thing that happened. The checks in `invariants.py` show what each kind holds."""

    kind: str
    process: str
    label: str = ""
    """The planned call or turn that it is about."""
    data: dict[str, Any] = {}

    def __str__(self) -> str:
        data = " ".join(f"{name}={value!r}" for name, value in self.data.items())
        return f"{self.process:12} {self.kind:14} {self.label} {data}"


class Ledger:
    arrivals = 0
    """How often something that a tool, a model or an approver waited for has begun to arrive."""

    def __init__(self) -> None:
        self.lines: list[Line] = []

    def add(self, kind, process, label="", /, **data):
        self.lines.append(Line(kind, process, label, data))

    def of(self, *kinds):
        return [line for line in self.lines if line.kind in kinds]


class FileLedger(Ledger):
    """For real processes. Each line is one `write`, which a kill cannot cut in half."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch()

    def add(self, kind, process, label="", /, **data):
        with self._path.open("ab", buffering=0) as file:
            file.write(msgspec.json.encode(Line(kind, process, label, data)) + b"\n")

    def length(self):
        return self._path.read_bytes().count(b"\n")

    @property
    def lines(self):
        return msgspec.json.Decoder(Line).decode_lines(self._path.read_bytes())
