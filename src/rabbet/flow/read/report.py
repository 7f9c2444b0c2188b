"""Collects the faults and warnings of one file while it is read and checked."""

from collections.abc import Iterable

from rabbet.flow.faults import Fault, FlowFaults, Place, distinct
from rabbet.flow.read.yaml_value import Written
from rabbet.flow.snapshot import FORMAT, Source
from rabbet.values import nearest

_MOST_GUESSES = 200
"""A "did you mean" looks at every name, so guessing for thousands of faults would be quadratic."""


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
        """A position for a fault about a whole line, which is where the line's text starts.

        Args:
            number: The line's number, counting from 1.
        """
        text = self.lines[number - 1]
        return Written(text, number, len(text) - len(text.lstrip()) + 1)

    def place(self, spot: Written, at: str) -> Place:
        """Where a value stands in this file.

        Args:
            spot: The value.
            at: The node's address and the key, as in `Fault.at`.
        """
        line = min(spot.line, len(self.lines))
        return Place(self.file, line, spot.column, at, self.lines[line - 1])

    def add(self, code: str, spot: Written, at: str, message: str) -> None:
        """Report a broken rule. The caller should go on, and keep whatever it could read.

        Args:
            code: The kind of mistake.
            spot: The value to point at.
            at: The node's address and the key.
            message: What is wrong, and how to fix it.
        """
        self.record(self.place(spot, at).fault(code, message))

    def record(self, fault: Fault) -> None:
        """Report a broken rule, as `add` does.

        Args:
            fault: The fault, which may be in another file.
        """
        (self._waived if self.is_saved else self.faults).append(fault)

    def cannot_build(self, spot: Written, at: str) -> None:
        """Say that something which a run needs is being left out, or replaced by a placeholder.

        That refuses even a saved file, with the faults waived so far as the explanation. A new file
        is already refused by the fault that led here.

        Args:
            spot: The value to point at, if no waived fault explains the loss.
            at: The node's address and the key.
        """
        if not self.is_saved:
            return
        self.faults += self._waived
        self._waived.clear()
        if not self.faults:
            message = "this part of the saved run cannot be built again; start a new run"
            self.faults.append(self.place(spot, at).fault("unreadable-snapshot", message))

    def over_limit(self, spot: Written, message: str, at: str = "") -> None:
        """Stop reading a file that is too large, by raising `FlowFaults`, unless it is saved.

        Args:
            spot: The value at which the limit was passed.
            message: Which limit it is, and what to do about it.
            at: The node's address and the key.
        """
        if not self.is_saved:
            raise self.refusal("too-large", spot, message, at)

    def warn(self, code: str, spot: Written, at: str, message: str) -> None:
        """Report something that does not refuse the file.

        Args:
            code: The kind of mistake.
            spot: The value to point at.
            at: The node's address and the key.
            message: What is wrong, and how to fix it.
        """
        self.warnings.append(self.place(spot, at).fault(code, message))

    def refusal(self, code: str, spot: Written, message: str, at: str = "") -> FlowFaults:
        """Report a fault after which nothing more can be read, and return the exception to raise.

        It refuses a saved file too, so use `add` or `over_limit` for what is only a rule.

        Args:
            code: The kind of mistake.
            spot: The value to point at.
            message: What is wrong, and how to fix it.
            at: The node's address and the key.
        """
        self.add(code, spot, at, message)
        self.cannot_build(spot, at)
        return FlowFaults(self.in_order())

    def in_order(self) -> list[Fault]:
        """The faults, each once: this file's own by line, then those in the files that it names."""
        return distinct(
            sorted(self.faults, key=lambda f: (f.file != self.file, f.file, f.line, f.column))
        )

    def worth_searching(self, names: Iterable[str]) -> Iterable[str]:
        """Count one search for a suggestion, and return nothing to search once there were too many.

        Args:
            names: The names to search.
        """
        self._guesses += 1
        return names if self._guesses <= _MOST_GUESSES else ()

    def guess(self, name: str, names: Iterable[str]) -> str | None:
        """The name that was probably meant, or None.

        Args:
            name: What was written.
            names: What could have been written.
        """
        return nearest(name, self.worth_searching(names))

    def within(self, scalar: Written, offset: int) -> Written:
        """Find one character of a string in the file, however the string is quoted or folded.

        Args:
            scalar: The string. It is returned itself if the character cannot be found.
            offset: The character's index in the string's value.
        """
        line, column = scalar.line, scalar.column - 1 + bool(scalar.style)
        if scalar.style in ("|", ">"):
            line, column = line + 1, 0
        found = scalar
        for char in "".join(scalar.value[: offset + 1].split()):
            while (column := self.lines[line - 1].find(char, column)) < 0:
                line, column = line + 1, 0
                if line > min(len(self.lines), scalar.line + scalar.size):  # Written as an escape.
                    return scalar
            column += 1
            found = Written(char, line, column)
        return found
