"""`/conversations`: the conversations in the store, and each one's turns as a chat."""

from urllib.parse import unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request

from rabbet.dashboard import query
from rabbet.dashboard.links import link
from rabbet.dashboard.pages.playground import composer_for
from rabbet.dashboard.site import Context, Routes, page, site_of
from rabbet.dashboard.transcript import drafts_of, turns_of
from rabbet.store import Store

LISTED, TURNS = 50, 20

routes = Routes()


@routes.get("/conversations")
@page("conversations.html")
async def conversations(request: Request, store: Store) -> Context:
    skipped, text = query.whole(request, "skip") or 0, query.text(request, "q")
    found = await store._conversations(LISTED + 1, skipped, text)
    return {
        "q": text,
        "conversations": found[:LISTED],
        "newer": skipped and link("/conversations", q=text, skip=max(skipped - LISTED, 0) or None),
        "older": len(found) > LISTED and link("/conversations", q=text, skip=skipped + LISTED),
    }


@routes.get("/conversations/{conversation}")
@page("conversation.html")
async def conversation(request: Request, store: Store) -> Context:
    """The latest turns, or with `?run=` those that end with that run's."""
    id, last = unquote(request.path_params["conversation"]), query.text(request, "run")
    runs = (await store.runs(conversation=id, limit=None))[::-1]
    if not runs:
        raise HTTPException(404, f"No run in the store is a turn of the conversation {id[:80]!r}.")
    end = next((at for at, run in enumerate(runs, 1) if run.run == last), len(runs))
    end = len(runs) if end > len(runs) - TURNS else max(end, TURNS)
    start = max(end - TURNS, 0)
    traces = [await store.trace(run.run) for run in runs[start:end]]
    return {
        "id": id,
        "runs": runs,
        "tags": [*dict.fromkeys(tag for run in runs for tag in run.tags.items())],
        "spend": sum((run.spend for run in runs[1:]), runs[0].spend),
        "turns": [(each, turns_of(each), await drafts_of(store, each.summary)) for each in traces],
        "start": start,
        "later": runs[end : end + TURNS],
        "composer": composer_for(site_of(request), id, runs[-1]),
    }
