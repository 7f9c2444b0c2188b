"""The `/events` stream, which tells an open page that some process has changed the store.

An event carries only the store's pulse, a value that changes when the store does. A page that was
rendered at another pulse fetches itself again.
"""

import asyncio
from contextlib import suppress

from aiohttp import web

from rabbet.dashboard import query
from rabbet.dashboard.site import STORE
from rabbet.store import StoreError

POLL_SECONDS = 0.25
QUIET_POLLS = 60
"""After this many polls with no change the pulse is sent anyway, so that proxies keep the stream.
"""

routes = web.RouteTableDef()


@routes.get("/events", allow_head=False)
async def events(request: web.Request) -> web.StreamResponse:
    store, prefix = request.app[STORE], query.text(request, "run")
    run = prefix and await store.find(prefix)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    sent, quiet = None, 0
    # If the store is down the stream ends: the page says that it is offline, and tries again.
    with suppress(ConnectionError, StoreError):
        while True:
            pulse, quiet = await store.pulse(run), quiet + 1
            if pulse != sent or quiet > QUIET_POLLS:
                await response.write(f"retry: 1000\ndata: {pulse}\n\n".encode())
                sent, quiet = pulse, 0
            await asyncio.sleep(POLL_SECONDS)
    return response
