"""Each database's full-text index over the table `passages`.

Neither database can split Chinese into words, or find a part of a word, without an extension. So
the "words" that they are given are all the runs of four characters in a text, called grams. A
passage that has a phrase has all of the phrase's grams, and the caller then checks for the phrase.
"""

from collections.abc import Sequence

from rabbet.store.backends.database import Connection, Passage, marks

GRAM = 4
"""Part of the stored format, as is all that `grams_of` does."""
_MOST_ASKED = 24
"""More grams than these would make a search slower, and rule out few more passages."""

# Both databases split at ASCII spaces and signs, or read them as syntax, so these become letters.
_AS_LETTERS = {code: 0x100 + code for code in range(128) if not chr(code).isalnum()}


def grams_of(text: str) -> str:
    """The last few are shorter, so that one begins at every character."""
    letters = text.translate(_AS_LETTERS)
    return " ".join({letters[at : at + GRAM] for at in range(len(letters))})


def _asked(phrase: str) -> list[str]:
    """A phrase that is shorter than a gram gives only itself, to be looked up as a prefix."""
    letters = phrase.translate(_AS_LETTERS)
    starts = range(max(1, len(letters) - GRAM + 1))
    return [letters[at : at + GRAM] for at in starts[:: len(starts) // _MOST_ASKED + 1]]


class Fts5Index:
    each_candidate = "SELECT 1 FROM grams WHERE grams MATCH ?"

    def add(self, db: Connection, passages: Sequence[Passage]) -> None:
        [(last,)] = db.execute("SELECT coalesce(max(id), 0) FROM passages")
        numbered = list(enumerate(passages, last + 1))
        db.execute_many("INSERT INTO passages VALUES (?, ?, ?)", [(n, *p[:2]) for n, p in numbered])
        sql = "INSERT INTO grams (rowid, words) VALUES (?, ?)"
        db.execute_many(sql, [(number, passage[2]) for number, passage in numbered])

    def remove(self, db: Connection, runs: Sequence[str]) -> None:
        """The index keeps no copy of what it was given, so it must be told what to take out."""
        theirs = f"FROM passages WHERE run IN ({marks(runs)})"
        for (id,) in db.execute(f"SELECT id {theirs} ORDER BY id", runs):
            [(text,)] = db.execute("SELECT text FROM passages WHERE id = ?", (id,))
            sql = "INSERT INTO grams (grams, rowid, words) VALUES ('delete', ?, ?)"
            db.execute(sql, (id, grams_of(text)))
        db.execute(f"DELETE {theirs}", runs)

    def candidates(self, phrase: str) -> tuple[str, str]:
        words = " ".join(f'"{gram}"' + "*" * (len(gram) < GRAM) for gram in _asked(phrase))
        return "id IN (SELECT rowid FROM grams WHERE grams MATCH ?)", words


class GinIndex:
    each_candidate = "SELECT 1 FROM passages WHERE grams @@ CAST(? AS tsquery)"

    def add(self, db: Connection, passages: Sequence[Passage]) -> None:
        sql = "INSERT INTO passages VALUES (?, ?, array_to_tsvector(string_to_array(?, ' ')))"
        db.execute_many(sql, passages)

    def remove(self, db: Connection, runs: Sequence[str]) -> None:
        db.execute(f"DELETE FROM passages WHERE run IN ({marks(runs)})", runs)

    def candidates(self, phrase: str) -> tuple[str, str]:
        words = " & ".join(f"'{gram}'" + ":*" * (len(gram) < GRAM) for gram in _asked(phrase))
        return "grams @@ CAST(? AS tsquery)", words
