"""The `/events` stream, which tells an open page that some process has changed the store.

An event carries only the store's pulse, a value that changes when the store does. A page that was
rendered at another pulse fetches itself again.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from rabbet.dashboard import query
from rabbet.dashboard.pulses import Subject
from rabbet.dashboard.site import Routes, site_of
from rabbet.store import Store, StoreError

POLL_SECONDS = 0.25
QUIET_POLLS = 60
"""After this many polls with no change the pulse is sent anyway, so that proxies keep the stream.
"""
MOUNTED_SECONDS = 5
"""How long a mounted dashboard's stream lasts before the page asks for another. An application's
server waits for its responses to end before it shuts down, and a sign-in may run out.
"""

routes = Routes()


@routes.get("/events", allow_head=False)
async def events(request: Request) -> Response:
    site, prefix = site_of(request), query.text(request, "run")
    store = site.store()
    run = prefix and await store.find(prefix)
    subject = Subject(run, request.query_params.get("conversation"))
    pulses = _pulses(store, subject, MOUNTED_SECONDS if site.is_mounted else math.inf)
    return StreamingResponse(pulses, headers={"Content-Type": "text/event-stream"})


async def _pulses(store: Store, subject: Subject, seconds: float) -> AsyncIterator[str]:
    sent, quiet, end = None, 0, time.monotonic() + seconds
    # If the store is down the stream ends: the page says that it is offline, and tries again.
    with suppress(StoreError):
        while sent is None or time.monotonic() < end:
            pulse, quiet = await subject.pulse(store, is_watching=True), quiet + 1
            if pulse != sent or quiet > QUIET_POLLS:
                yield f"retry: 1000\ndata: {pulse}\n\n"
                sent, quiet = pulse, 0
            await asyncio.sleep(POLL_SECONDS)
        yield "event: again\ndata:\n\n"
