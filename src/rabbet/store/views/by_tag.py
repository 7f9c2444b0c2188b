"""Runs by the tags that they were launched with: the tags in use, and the totals of each value."""

from msgspec import Struct

from rabbet.events import Spend, Tokens
from rabbet.store.backends.database import Connection
from rabbet.store.codec import plain

_ORDERS = {"value": 1, "runs": 2, "failed": 3, "tokens": 4, "cost": 5}
"""The place in `_TOTALS` of each figure."""
# A tag's row has its run's figures as last counted, so a running run adds what has changed since.
# CROSS JOIN has SQLite begin with the running runs, which are few.
_TOTALS = """
SELECT value, sum(runs), sum(failed), sum(tokens), sum(usd), sum(unpriced) FROM (
    SELECT value, count(*) AS runs, sum(failed) AS failed, sum(tokens) AS tokens, sum(usd) AS usd,
        sum(unpriced) AS unpriced
    FROM run_tags WHERE name = ? AND started >= ? GROUP BY value
    UNION ALL
    SELECT value, 0, -failed, r.tokens - t.tokens, r.usd - t.usd, r.unpriced - t.unpriced
    FROM runs AS r CROSS JOIN run_tags AS t
    WHERE status = 'running' AND t.run = r.run AND t.name = ? AND r.started >= ?
) AS parts GROUP BY value
"""


class TagTotal(Struct, frozen=True):
    """The totals of the runs that have one value of a tag.

    Attributes:
        value: The tag's value.
        runs: How many runs have it.
        failed: How many of them failed.
        tokens: The tokens that they used.
        usd: Their cost in dollars, as far as prices are known.
        unpriced: How many of them used a model that has no known price.
    """

    value: str
    runs: int
    failed: int
    tokens: int
    usd: float
    unpriced: int

    @property
    def spend(self) -> Spend:
        return Spend(Tokens(self.tokens), round(self.usd, 10), self.unpriced > 0)


def totals(db: Connection, name: str, since: float, order: str, limit: int) -> list[TagTotal]:
    if (place := _ORDERS.get(order.removeprefix("-"))) is None:
        raise ValueError(f"order is one of {', '.join(_ORDERS)}, or one after a -; not {order!r}")
    way = "DESC" if order.startswith("-") else "ASC"
    sql = f"{_TOTALS} ORDER BY {place} {way}, 4 {way}, 1 LIMIT ?"
    rows = db.execute(sql, (*(plain(name), since) * 2, max(limit, 0)))
    return [
        TagTotal(value, int(runs), int(failed), int(tokens), usd, int(unpriced))
        for value, runs, failed, tokens, usd, unpriced in rows
    ]


def in_use(db: Connection, name: str | None, limit: int) -> list[str]:
    """The tags' names, or one tag's values. It hops along the index, as `queries.names` does."""
    column, where = ("name", "TRUE") if name is None else ("value", "name = ?")
    least = f"SELECT min({column}) FROM run_tags WHERE {where}"
    rows = db.execute(
        f"WITH RECURSIVE seen (word) AS ({least} UNION ALL "
        f"SELECT ({least} AND {column} > word) FROM seen WHERE word IS NOT NULL) "
        "SELECT word FROM seen WHERE word IS NOT NULL LIMIT ?",
        (*([] if name is None else [plain(name)] * 2), max(limit, 0)),
    )
    return [word for (word,) in rows]
