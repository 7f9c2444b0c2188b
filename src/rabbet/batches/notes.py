"""What a batch tells of the rows and runs that it treated specially, each kind in one note."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rabbet.values.display import brief, counted

MOST_NAMED = 5

_WORDS = {
    "gone": "Stopped {runs} whose row has been changed or deleted: {named}.",
    "had effects": "Before its row changed, a run had made a call with a side effect: {named}.",
    "held": "Held back {rows}, since a corrected row would make that call again: {named}. Undo the "
    "call if need be, and give this command again.",
    "replaced": "Stopped {runs} whose row has another run now: {named}.",
    "moved": "The files of {rows} have been renamed or moved, and are not done again: {named}.",
    "copy": "Files with the same content share one run, so {rows} had none of its own: {named}.",
    "unsafe": "Did not redo {rows} that had a side effect: {named}. With `--from PATH`, only that "
    "visit and what depends on it are done again.",
    "in doubt": "Did not redo {rows} with a call in doubt: {named}. Settle that with `--in-doubt`.",
    "no visit": "Did not redo {rows} whose run has no visit at the path of `--from`: {named}.",
}


class Notes:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._named: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, name: str) -> None:
        self._counts[kind] += 1
        if self._counts[kind] <= MOST_NAMED:
            self._named[kind].append(brief(name, 200))

    def __iter__(self) -> Iterator[str]:
        for kind, words in _WORDS.items():
            if count := self._counts[kind]:
                named = ", ".join(self._named[kind]) + (" and more" if count > MOST_NAMED else "")
                runs, rows = counted(count, "run"), counted(count, "row")
                yield words.format(runs=runs, rows=rows, named=named)
