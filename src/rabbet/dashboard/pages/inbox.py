"""`/inbox`, and all that a person can do to a run: answer it, resume it and stop it."""

from aiohttp import web

from rabbet.dashboard import query
from rabbet.dashboard.site import CONTROL, Context, page, run_of
from rabbet.store import Store

PAGE = 50

routes = web.RouteTableDef()


@routes.get("/inbox")
@page("inbox.html")
async def inbox(request: web.Request, store: Store) -> Context:
    waits, skip = await store.waits(), query.whole(request, "skip") or 0
    return {"waits": waits[skip : skip + PAGE], "skip": skip, "size": PAGE}


@routes.post("/runs/{run}/answer")
async def answer(request: web.Request) -> web.Response:
    run = await run_of(request)
    try:
        form = await request.post()
    except (ValueError, LookupError) as error:
        raise web.HTTPBadRequest(text=f"The form cannot be read: {error}") from None
    wait, value = form.get("wait"), form.get("value")
    if not (isinstance(wait, str) and isinstance(value, str)):
        raise web.HTTPBadRequest(text="An answer is a form with the fields `wait` and `value`.")
    # A browser sends every line break as CRLF.
    await request.app[CONTROL].answer(run, wait, value.replace("\r\n", "\n"))
    raise web.HTTPSeeOther("/inbox" if form.get("from") == "inbox" else f"/runs/{run}")


@routes.post("/runs/{run}/{action:resume|stop}")
async def resume_or_stop(request: web.Request) -> web.Response:
    run, control = await run_of(request), request.app[CONTROL]
    await (control.resume if request.match_info["action"] == "resume" else control.stop)(run)
    raise web.HTTPSeeOther(f"/runs/{run}")
