"""`/inbox`, and all that a person can do to a run: answer it, resume it and stop it."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from rabbet.dashboard import query
from rabbet.dashboard.cards import cards_for
from rabbet.dashboard.forms import read_form
from rabbet.dashboard.links import link, run_path
from rabbet.dashboard.site import Context, Routes, page, render, run_of, site_of
from rabbet.dashboard.steering import details_taken
from rabbet.dashboard.typed_json import typed_json
from rabbet.errors import Refused
from rabbet.runtime.answers import AnswerKept
from rabbet.store import Store

PAGE = 50

routes = Routes()


@routes.get("/inbox")
@page("inbox.html")
async def inbox(request: Request, store: Store) -> Context:
    needs = request.state.needs.all
    skip = query.whole(request, "skip") or 0
    if skip >= len(needs):  # The page has been emptied, so the last one takes its place.
        skip = max(len(needs) - 1, 0) // PAGE * PAGE
    cards = await cards_for(site_of(request), needs[skip : skip + PAGE])
    return {"cards": cards, "skip": skip, "size": PAGE, "store": store.target}


@routes.post("/runs/{run}/answer")
async def answer(request: Request) -> Response:
    site, run, form = site_of(request), await run_of(request), await read_form(request)
    wait, value = form.get("wait"), form.get("value")
    if wait is None or value is None:
        raise HTTPException(400, "An answer is a form with the fields `wait` and `value`.")
    try:
        if not value.strip() and wait in [each.wait.id for each in await site.store().waits(run)]:
            raise Refused("The answer is blank. Type one, or stop the run.")
        details = _details(form)
        if unknown := ", ".join(sorted(details.keys() - details_taken(site.control))):
            raise Refused(f"This dashboard's `control` takes no {unknown} with an answer.")
        await site.control.answer(run, wait, value, **details)
    except AnswerKept as kept:
        await site.refusals.note(site.store(), run, kept.cause)
        response = render(
            "problem.html", {"title": "The run cannot go on", "message": str(kept)}, 409
        )
        response.headers["Rabbet-Answer"] = "kept"  # So the page may let go of its draft.
        return response
    except Refused as refusal:
        # With scripts off this page replaces the form, so it gives back what was typed.
        typed = form.get("args") or form.get("reason") or form.get("result") or value
        context = {"title": "That was refused", "message": str(refusal), "typed": typed}
        return render("problem.html", context, 409)
    return _back(request, run, form.get("from"))


@routes.post("/runs/{run}/resume")
async def resume(request: Request) -> Response:
    site, run = site_of(request), await run_of(request)
    try:
        await site.control.resume(run)
    except Refused as refusal:
        await site.refusals.note(site.store(), run, str(refusal))
        raise
    return _back(request, run)


@routes.post("/runs/{run}/stop")
async def stop(request: Request) -> Response:
    run = await run_of(request)
    await site_of(request).control.stop(run)
    return _back(request, run)


def _back(request: Request, run: str, origin: str | None = None) -> Response:
    is_inbox = (origin or request.query_params.get("from")) == "inbox"
    return RedirectResponse(link("/inbox" if is_inbox else run_path(run)), 303)


def _details(form: dict[str, str]) -> dict[str, Any]:
    """The edited arguments, the reason or the result that goes with an answer."""
    details: dict[str, Any] = {}
    if "args" in form:
        details["args"] = _json(form["args"], "The arguments are not JSON")
        if not isinstance(details["args"], dict):
            raise Refused('The arguments must be a JSON object, as in {"name": "value"}.')
    if reason := form.get("reason", "").strip():
        details["reason"] = reason
    if result := form.get("result", "").strip():
        try:
            details["result"] = _json(result, "The result begins as JSON does, but is not JSON")
        except Refused:
            if result.startswith(("{", "[")):
                raise
            details["result"] = result
    return details


def _json(text: str, fault: str) -> Any:
    try:
        return typed_json(text)
    except ValueError as error:
        raise Refused(f"{fault}: {error}") from None
