"""What is wrong with a file, where, and how to mend it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from rabbet.errors import RabbetError


class Fault(Struct, frozen=True):
    """One mistake. A warning is the same record, kept in another list."""

    code: str
    file: str
    line: int
    column: int
    """Lines and columns count from 1."""
    at: str
    """The node's address and the key, as in `gate/reply.reads`."""
    message: str
    source_line: str = ""
    causes: tuple[Fault, ...] = ()
    """The faults in another file that this one reports, as `broken-agent` does."""

    def to_dict(self) -> dict[str, Any]:
        keys = ("code", "file", "line", "column", "at", "message")
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.code}: {self.message}"


class Place(Struct, frozen=True):
    """Where something is written, kept for the faults that only a launch can find."""

    file: str = ""
    line: int = 1
    column: int = 1
    at: str = ""
    source_line: str = ""

    def fault(self, code: str, message: str) -> Fault:
        return Fault(code, self.file, self.line, self.column, self.at, message, self.source_line)


class FlowFaults(RabbetError):
    """Every fault that was found, in file order."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(faults)
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


def causes_of(faults: Iterable[Fault]) -> tuple[Fault, ...]:
    return tuple(cause for fault in faults for cause in fault.causes or (fault,))


def distinct(faults: Iterable[Fault]) -> list[Fault]:
    """Each mistake once, however many aliases, nodes or files lead to it.

    A fault that only tells of others gives way to them, wherever they are in the list.
    """
    faults = list(faults)
    direct = {str(fault) for fault in faults if not fault.causes}
    seen: set[str] = set()
    kept = []
    for fault in faults:
        mistakes = set(map(str, fault.causes)) - direct if fault.causes else {str(fault)}
        if not mistakes <= seen:
            seen |= mistakes
            kept.append(fault)
    return kept
