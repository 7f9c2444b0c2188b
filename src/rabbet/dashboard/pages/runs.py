"""The `/runs` page, which lists runs with filters, search and paging."""

import time
from typing import Any, get_args

from starlette.requests import Request

from rabbet.dashboard import query
from rabbet.dashboard.query import DAY, RANGES
from rabbet.dashboard.site import Context, Routes, page
from rabbet.durable.facts import Status
from rabbet.store import Store

PAGE = 50
STATUSES = get_args(Status)
_CURSOR = r"[0-9]{1,12}\.[0-9]{1,20}_.+"

routes = Routes()


@routes.get("/runs")
@page("runs.html")
async def runs(request: Request, store: Store) -> Context:
    filters: dict[str, Any] = {
        "q": query.text(request, "q"),
        "status": query.choice(request, "status", STATUSES),
        "name": query.text(request, "name"),
        "model": query.text(request, "model"),
        "tag": query.matching(request, "tag", r"(?s)[^=]+=.*", "NAME=VALUE"),
        "range": query.choice(request, "range", RANGES),
        "since": query.whole(request, "since"),
        "until": query.whole(request, "until"),
    }
    if filters["range"] == "all":
        filters["range"] = None
    before = query.matching(request, "before", _CURSOR, "what an Older link gives")
    span = RANGES[filters["range"] or "all"]
    tag, _, value = (filters["tag"] or "").partition("=")
    found = await store.runs(
        status=filters["status"],
        name=filters["name"],
        model=filters["model"],
        text=filters["q"],
        since=time.time() - span if span else filters["since"],
        until=filters["until"],
        tags={tag: value} if tag else None,
        before=before,
        limit=PAGE + 1,
    )
    return {
        "runs": found[:PAGE],
        "older": found[PAGE - 1].cursor if len(found) > PAGE else None,
        "before": before,
        "filters": filters,
        "statuses": STATUSES,
        "ranges": [name for name, span in RANGES.items() if span],
        "names": await store.names(),
        "models": sorted((await store.overview(bucket=30 * DAY)).models),
        "store": store.target,
    }
