"""What the store says of a run at its end, for the checks to hold against the ledger."""

import json

import msgspec
from msgspec import Struct

from rabbet.events import Spend


class Views(Struct):
    status: str
    facts: list[dict]
    """The journal, as JSON data."""
    spends: dict[str, Spend]
    """The run's spend, by the view that gave it."""


async def read_views(store, run, since=None, seconds=None):
    """The overview is read too if the run is the only one to start in `seconds` from `since`."""
    summary, trace = await store.summary(run), await store.trace(run)
    spends = {
        "the summary": summary.spend,
        "the trace": sum((visit.spend for visit in trace.visits), Spend()),
    }
    if since is not None:
        overview = await store.overview(since, since + seconds, seconds)
        spends["the overview"] = overview.total.spend
    facts = [json.loads(msgspec.json.encode(each.fact)) for each in await store.read(run, after=1)]
    return Views(summary.status, facts, spends)
