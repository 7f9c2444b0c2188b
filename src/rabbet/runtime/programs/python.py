"""What agents and workflows share as programs: they are code, and must be found again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from rabbet.errors import Refused
from rabbet.runtime.programs.base import LaunchedProgram
from rabbet.runtime.programs.references import load
from rabbet.store import Store
from rabbet.store.facts import Launched, Reference

REMEMBERED = 1000

_recent: dict[tuple[str, str], Any] = {}
"""The programs of this process's latest runs, so that one with no name to import can go on."""


class PythonProgram(LaunchedProgram):
    kind: ClassVar[str]
    source_type: ClassVar[type]

    roots: Sequence[Path] | None = None
    """A Temporal worker sets this, since it imports only its own code."""

    def __init__(self, store: Store, run: str, launched: Launched, source: object) -> None:
        super().__init__(store, run, launched)
        launch = launched.agent or launched.workflow
        self.reference: Reference | None = launch.reference if launch else None
        self._source: Any = source if isinstance(source, self.source_type) else None

    def remember(self) -> None:
        """Let this process find the program again, from the run's id alone."""
        _recent[self.store.target, self.run] = self.source
        if len(_recent) > REMEMBERED:
            _recent.pop(next(iter(_recent)), None)

    @property
    def source(self) -> Any:
        """The agent or the workflow. Raises `Refused` if it cannot be found."""
        self._source = self._source or _recent.get((self.store.target, self.run)) or self._load()
        if self._source.name != self.name:
            raise Refused(
                f"run {self.run} is a run of the {self.kind} {self.name!r}, and not of "
                f"{self._source.name!r}: go on with that {self.kind}"
            )
        return self._source

    def _load(self) -> object:
        if self.reference is None:
            raise Refused(
                f"the {self.kind} {self.name!r} has no name at the top level of a file, so this "
                "process cannot find it: go on with the run in its application, with a `Runtime` "
                f"or `rabbet.resume({self.run!r}, program={self.kind})`"
            )
        return load(self.reference, (self.source_type,), self.roots)
