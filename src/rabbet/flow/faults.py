"""The records and the exception that say what is wrong with a file, where, and how to fix it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from rabbet.errors import RabbetError


class Fault(Struct, frozen=True):
    """One mistake in a file. A warning is the same record, kept in another list.

    Attributes:
        code: The kind of mistake, such as `unknown-key`.
        file: The file's path.
        line: Its line, counting from 1.
        column: Its column, counting from 1.
        at: The node's address and the key, as in `gate/reply.reads`.
        message: What is wrong, and how to fix it.
        source_line: The text of that line.
        causes: The faults in another file that this one sums up, as `broken-agent` does.
    """

    code: str
    file: str
    line: int
    column: int
    at: str
    message: str
    source_line: str = ""
    causes: tuple[Fault, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The fault as JSON data, without `source_line` and `causes`."""
        keys = ("code", "file", "line", "column", "at", "message")
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.code}: {self.message}"


class Place(Struct, frozen=True):
    """Where something is written in a file.

    A checked flow keeps these, so that a fault found only at launch can still point at a line. The
    fields mean the same as those of `Fault`.
    """

    file: str = ""
    line: int = 1
    column: int = 1
    at: str = ""
    source_line: str = ""

    def fault(self, code: str, message: str) -> Fault:
        """Make a fault at this place."""
        return Fault(code, self.file, self.line, self.column, self.at, message, self.source_line)


class FlowFaults(RabbetError):
    """Raised when a flow, agent or suite file cannot be used.

    Args:
        faults: Every fault that was found, in file order. They are kept as the list `faults`.
    """

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(faults)
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


def causes_of(faults: Iterable[Fault]) -> tuple[Fault, ...]:
    """The faults, with each one that sums up others replaced by those others."""
    return tuple(cause for fault in faults for cause in fault.causes or (fault,))


def distinct(faults: Iterable[Fault]) -> list[Fault]:
    """Keep each mistake once, however many aliases, nodes or files lead to it.

    A fault that only sums up others is dropped if those are in the list themselves.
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
