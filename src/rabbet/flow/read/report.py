"""The faults and warnings of one file, as they are found."""

from collections.abc import Iterable

from rabbet.flow.faults import Fault, FlowFaults, Place, distinct
from rabbet.flow.read.yaml_value import Written
from rabbet.flow.snapshot import FORMAT, Source
from rabbet.values import nearest

_MOST_GUESSES = 200
"""A guess looks at every name, so thousands of faults would make checking quadratic."""


class Report:
    """Collects the faults and warnings of one file, and decides which of them refuse it.

    A new file is refused by any fault. A saved file, which comes from a run's snapshot, passed the
    rules of its own release, so what `add` reports is waived. It is refused only if reading or
    building it loses something, which the code that does the losing says with `cannot_build`. A new
    rule therefore needs only to call `add`, and it will not stop a parked run.

    Args:
        source: The file's path and text.
        saved_format: The snapshot's `format` if the file is saved, and None if it is new.
    """

    def __init__(self, source: Source, saved_format: int | None = None) -> None:
        self.is_saved = saved_format is not None
        self.format = FORMAT if saved_format is None else saved_format
        """The version of the flow language to read this file as."""
        self.file = source.path
        text = source.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.lines = [line.rstrip() for line in text.split("\n")]
        self.faults: list[Fault] = []
        self.warnings: list[Fault] = []
        self._waived: list[Fault] = []
        self._guesses = 0

    def line(self, number: int) -> Written:
        """The start of a line's text, as something to point at."""
        text = self.lines[number - 1]
        return Written(text, number, len(text) - len(text.lstrip()) + 1)

    def place(self, where: Written, at: str) -> Place:
        line = min(where.line, len(self.lines))
        return Place(self.file, line, where.column, at, self.lines[line - 1])

    def add(self, code: str, where: Written, at: str, message: str) -> None:
        """Report a broken rule. The caller should go on, and keep whatever it could read."""
        self.record(self.place(where, at).fault(code, message))

    def record(self, fault: Fault) -> None:
        """Like `add`, for a fault that is already made."""
        (self._waived if self.is_saved else self.faults).append(fault)

    def cannot_build(self, where: Written, at: str) -> None:
        """Say that something which a run needs is being left out, or replaced by a placeholder.

        That refuses even a saved file, with the faults waived so far as the explanation. A new file
        is already refused by the fault that led here.
        """
        if not self.is_saved:
            return
        self.faults += self._waived
        self._waived.clear()
        if not self.faults:
            message = "this part of the saved run cannot be built again; start a new run"
            self.faults.append(self.place(where, at).fault("unreadable-snapshot", message))

    def over_limit(self, where: Written, message: str, at: str = "") -> None:
        """Stop reading a file that is too large, by raising `FlowFaults`, unless it is saved."""
        if not self.is_saved:
            raise self.refusal("too-large", where, message, at)

    def warn(self, code: str, where: Written, at: str, message: str) -> None:
        self.warnings.append(self.place(where, at).fault(code, message))

    def refusal(self, code: str, where: Written, message: str, at: str = "") -> FlowFaults:
        """For a fault after which nothing more can be read."""
        self.add(code, where, at, message)
        self.cannot_build(where, at)
        return FlowFaults(self.in_order())

    def in_order(self) -> list[Fault]:
        """This file's own, then those in the files that it names."""
        return distinct(
            sorted(self.faults, key=lambda f: (f.file != self.file, f.file, f.line, f.column))
        )

    def within_guess_budget(self, names: Iterable[str]) -> Iterable[str]:
        self._guesses += 1
        return names if self._guesses <= _MOST_GUESSES else ()

    def guess(self, name: str, names: Iterable[str]) -> str | None:
        return nearest(name, self.within_guess_budget(names))

    def within(self, scalar: Written, offset: int) -> Written:
        """Where a string's character stands in the file, whatever its quoting and folding."""
        line, column = scalar.line, scalar.column - 1 + bool(scalar.style)
        if scalar.style in ("|", ">"):
            line, column = line + 1, 0
        found = scalar
        for char in "".join(scalar.value[: offset + 1].split()):
            while (column := self.lines[line - 1].find(char, column)) < 0:
                line, column = line + 1, 0
                if line > min(len(self.lines), scalar.line + scalar.size):  # It was an escape.
                    return scalar
            column += 1
            found = Written(char, line, column)
        return found
