"""The `/runs` page, which lists runs with filters, search, sorting and paging."""

from typing import Any, get_args

from starlette.requests import Request

from rabbet.dashboard import query
from rabbet.dashboard.links import same_page
from rabbet.dashboard.query import DAY, RANGES
from rabbet.dashboard.site import Context, Routes, page
from rabbet.dashboard.sorting import Sorting
from rabbet.durable.facts import Status
from rabbet.store import RunSummary, Store
from rabbet.store.views.queries import NEWEST_FIRST, ORDERS

PAGE = 50
STATUSES = get_args(Status)
_CURSOR = r"[0-9]{1,12}\.[0-9]{1,20}_.+"

routes = Routes()


@routes.get("/runs")
@page("runs.html")
async def runs(request: Request, store: Store) -> Context:
    filters: dict[str, Any] = {
        **{name: query.text(request, name) for name in ("q", "name", "agent", "model", "batch")},
        "status": query.choice(request, "status", STATUSES),
        "tag": query.matching(request, "tag", r"(?s)[^=]+=.*", "NAME=VALUE"),
        **_times(request),
    }
    sorting = Sorting(request, "sort", ORDERS, NEWEST_FIRST)
    before = query.matching(request, "before", _CURSOR, "what an Older link gives")
    skip = query.whole(request, "skip") or 0
    name, _, value = (filters["tag"] or "").partition("=")
    starts = [
        query.start_of(filters["range"]),
        filters["since"],
        query.day("from", filters["from"]),
    ]
    ends = [filters["until"], query.day("to", filters["to"], later_by=1)]
    found = await store.runs(
        **{name: filters[name] for name in ("status", "name", "agent", "model")},
        text=filters["q"],
        since=max(filter(None, starts), default=None),
        until=min((end for end in ends if end is not None), default=None),
        tags=({name: value} if name else {})
        | ({"batch": filters["batch"]} if filters["batch"] else {}),
        order=sorting.order,
        before=before if sorting.order == NEWEST_FIRST else None,
        skip=skip,
        limit=PAGE + 1,
    )
    ever = await store.overview(bucket=30 * DAY)
    return _paging(request, found, sorting, skip) | {
        "runs": found[:PAGE],
        "sorting": sorting,
        "filters": filters,
        "statuses": STATUSES,
        "ranges": [name for name, span in RANGES.items() if span],
        "names": await store.names(),
        "agents": sorted(ever.agents),
        "models": sorted(ever.models),
        "tags": await store.tags_in_use(),
        "batches": await store.tags_in_use("batch"),
        "store": store.target,
    }


def _times(request: Request) -> dict[str, Any]:
    """A range takes the place of all other limits of time."""
    chosen = query.choice(request, "range", RANGES)
    limits = {name: query.whole(request, name) for name in ("since", "until")} | {
        name: query.text(request, name) for name in ("from", "to")
    }
    if chosen in (None, "all"):
        return {"range": None, **limits}
    return {"range": chosen, **dict.fromkeys(limits)}


def _paging(request: Request, found: list[RunSummary], sorting: Sorting, skip: int) -> Context:
    """In the usual order a page is named by a run, so that new runs do not move it."""
    by_time = sorting.order == NEWEST_FIRST
    onward = None
    if len(found) > PAGE:
        place = {"before": found[PAGE - 1].cursor} if by_time else {"skip": skip + PAGE}
        onward = same_page(request, **({"before": None, "skip": None} | place))
    is_first = not (skip or query.text(request, "before"))
    return {
        "by_time": by_time,
        "first": None if is_first else same_page(request, before=None, skip=None),
        "onward": onward,
    }
