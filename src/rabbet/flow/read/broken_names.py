"""Names that an earlier fault has put in doubt, so that their uses are not faults again."""

from rabbet.flow.read.report import Report


class BrokenNames:
    def __init__(self, report: Report) -> None:
        self._report = report
        self.names: set[str] = set()
        self.invalid: list[str] = []
        """Ids that cannot be: the rest of the file may spell them properly."""
        self.nameless = 0
        """Nodes with no text for an id: each may be what one unknown name means."""

    def may_mean(self, name: str) -> bool:
        """Whether a name that leads nowhere may stand for a node whose id is at fault."""
        if name in self.names or (self.invalid and self._report.guess(name, self.invalid)):
            return True
        if self.nameless:
            self.nameless -= 1
            self.names.add(name)
        return name in self.names
