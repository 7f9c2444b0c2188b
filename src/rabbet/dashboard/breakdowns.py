"""The overview's tables by agent, by model and by tag. The rows of each add up to the headline."""

from collections.abc import Mapping

from starlette.requests import Request

from rabbet.dashboard import query
from rabbet.dashboard.site import Context
from rabbet.dashboard.sorting import Keys, Sorting
from rabbet.store import Stats, Store, TagTotal

ROWS = 25
"""How many rows a table names. One more sums up the rest."""

_KEYS: Keys[tuple[str, Stats]] = {
    "name": lambda row: row[0].casefold(),
    "turns": lambda row: row[1].runs,
    "failed": lambda row: row[1].failure_rate,
    "p50": lambda row: row[1].p50,
    "p95": lambda row: row[1].p95,
    "tokens": lambda row: row[1].spend.tokens.total,
    "cost": lambda row: (row[1].spend.usd, row[1].spend.tokens.total),
    "refused": lambda row: row[1].refused,
    "failovers": lambda row: row[1].failovers,
}
_TAG_COLUMNS = ("value", "runs", "failed", "tokens", "cost")


def of_turns(request: Request, noun: str, table: Mapping[str, Stats]) -> Context:
    """`noun` is `agent` or `model`, which is also the filter that lists a row's runs."""
    sorting = Sorting(request, f"{noun}s", _KEYS, "-cost")
    rows, rest = sorting.rows(table.items(), _KEYS), Stats()
    for _, stats in rows[ROWS:]:
        rest.add(stats)
    more = len(rows[ROWS:])
    return {"noun": noun, "sorting": sorting, "rows": rows[:ROWS], "rest": rest, "more": more}


async def of_tag(request: Request, store: Store, since: float, total: Stats) -> Context | None:
    if not (names := await store.tags_in_use()):
        return None
    name = query.text(request, "tag") or names[0]
    sorting = Sorting(request, "tags", _TAG_COLUMNS, "-cost")
    rows = await store.tag_totals(name, since=since, order=sorting.order, limit=ROWS)
    # The rows were read after the total, and a live run may have added to them meanwhile.
    rest = TagTotal(
        "",
        max(0, total.runs - sum(row.runs for row in rows)),
        max(0, total.failed - sum(row.failed for row in rows)),
        max(0, total.spend.tokens.total - sum(row.tokens for row in rows)),
        max(0, total.usd - sum(row.usd for row in rows)),
        max(0, total.unpriced - sum(row.unpriced for row in rows)),
    )
    return {"names": names, "name": name, "sorting": sorting, "rows": rows, "rest": rest}
