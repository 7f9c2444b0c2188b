"""Tracks the ids that already have a fault, so that using one is not a second fault."""

from rabbet.flow.read.report import Report


class BrokenNames:
    def __init__(self, report: Report) -> None:
        self._report = report
        self.names: set[str] = set()
        """Names whose uses are not reported."""
        self.invalid: list[str] = []
        """Ids that are not valid. The rest of the file may refer to them with a valid spelling."""
        self.nameless = 0
        """How many nodes have no usable id. Each can account for one unknown name."""

    def may_mean(self, name: str) -> bool:
        """Whether an unknown name may be meant for a node whose id already has a fault."""
        if name in self.names or (self.invalid and self._report.guess(name, self.invalid)):
            return True
        if self.nameless:
            self.nameless -= 1
            self.names.add(name)
        return name in self.names
