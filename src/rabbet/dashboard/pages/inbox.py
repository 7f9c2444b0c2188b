"""`/inbox`, and all that a person can do to a run: answer it, resume it and stop it."""

from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response

from rabbet.dashboard import query
from rabbet.dashboard.links import link, run_path
from rabbet.dashboard.site import Context, Routes, page, run_of, site_of
from rabbet.store import Store

PAGE = 50
LARGEST_ANSWER = 10 * 2**20
_MOST_FIELDS = 1000

routes = Routes()


@routes.get("/inbox")
@page("inbox.html")
async def inbox(request: Request, store: Store) -> Context:
    waits, skip = await store.waits(), query.whole(request, "skip") or 0
    return {"waits": waits[skip : skip + PAGE], "skip": skip, "size": PAGE}


@routes.post("/runs/{run}/answer")
async def answer(request: Request) -> Response:
    run, form = await run_of(request), await _form(request)
    wait, value = form.get("wait"), form.get("value")
    if wait is None or value is None:
        raise HTTPException(400, "An answer is a form with the fields `wait` and `value`.")
    # A browser sends every line break as CRLF.
    await site_of(request).control.answer(run, wait, value.replace("\r\n", "\n"))
    return RedirectResponse(link("/inbox" if form.get("from") == "inbox" else run_path(run)), 303)


@routes.post("/runs/{run}/resume")
async def resume(request: Request) -> Response:
    run = await run_of(request)
    await site_of(request).control.resume(run)
    return RedirectResponse(link(run_path(run)), 303)


@routes.post("/runs/{run}/stop")
async def stop(request: Request) -> Response:
    run = await run_of(request)
    await site_of(request).control.stop(run)
    return RedirectResponse(link(run_path(run)), 303)


async def _form(request: Request) -> dict[str, str]:
    """Starlette's own `form` needs a further package, even for a form that is URL-encoded."""
    kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if kind != "application/x-www-form-urlencoded":
        raise HTTPException(400, "Send the form as application/x-www-form-urlencoded.")
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > LARGEST_ANSWER:
                raise HTTPException(413, f"An answer's form is at most {LARGEST_ANSWER:,} bytes.\n")
        return dict(parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=_MOST_FIELDS))
    except (ValueError, ClientDisconnect) as error:
        raise HTTPException(400, f"The form cannot be read: {error}") from None
