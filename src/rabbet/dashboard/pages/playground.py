"""`/playground`: starting a listed program from a form, chatting with an agent, and rerunning."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from urllib.parse import unquote
from weakref import WeakValueDictionary

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rabbet.dashboard.cards import flow_of
from rabbet.dashboard.forms import go_to, read_form
from rabbet.dashboard.links import conversation_path, link, run_path
from rabbet.dashboard.playground.form import CHAT_PREFIX, StartForm
from rabbet.dashboard.playground.launching import PLAYGROUND_TAG, Listed
from rabbet.dashboard.playground.posted import Posted, read_posted
from rabbet.dashboard.site import Context, Routes, Site, page, render, run_of, site_of
from rabbet.durable.facts import OVER
from rabbet.errors import RabbetError, Refused
from rabbet.flow.faults import FlowFaults
from rabbet.models import ModelUnavailable
from rabbet.runtime.takeover import StoredRun
from rabbet.store import RunSummary, Store, UnknownRun
from rabbet.store.facts import Launched

routes = Routes()

_starting: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


@routes.get("/playground")
@page("playground.html")
async def programs(request: Request, store: Store) -> Context:
    site = site_of(request)
    return {"programs": site.programs().values(), "is_mounted": site.is_mounted}


@routes.get("/playground/{program}")
@page("start.html")
async def form(request: Request, store: Store) -> Context:
    listed = _listed(request)
    return {
        "form": _form(listed, Posted()),
        "recent": await store.runs(name=listed.name, limit=5),
    }


@routes.post("/playground/{program}")
async def start(request: Request) -> Response:
    site, listed, posted = site_of(request), _listed(request), await read_posted(request)
    form, is_editing = _form(listed, posted), bool(posted.texts.keys() & {"add", "remove"})
    if not is_editing and (asked := form.read()):
        assert site.launcher is not None
        asked = msgspec.structs.replace(asked, tags=asked.tags | PLAYGROUND_TAG)
        run = _run_id(form.ticket, listed.name, asked)
        try:
            await _once(site.store(), run, partial(site.launcher.start, listed, asked, run))
        except (RabbetError, ModelUnavailable) as refusal:
            form.error = str(refusal)
        else:
            if asked.conversation:
                chat = link(conversation_path(asked.conversation), run=run)
                return go_to(request, f"{chat}#control-input")
            return go_to(request, link(run_path(run)))
    return render("start.html", {"form": form, "recent": ()}, 200 if is_editing else 422)


@routes.post("/runs/{run}/rerun")
async def rerun(request: Request) -> Response:
    site, earlier, form = site_of(request), await run_of(request), await read_form(request)
    launched = (await StoredRun.find(site.store(), earlier)).launched
    if not (site.launcher and (listed := listed_for(site, launched))):
        raise Refused(
            f"run {earlier} is of no program that this dashboard may start: use `rabbet rerun`"
        )
    if (status := (await site.store().summary(earlier)).status) not in OVER:
        raise Refused(f"run {earlier} is {status}: stop it first, or calls may be made twice")
    if not form.get("ticket"):
        raise HTTPException(400, "A rerun is a form with the fields `ticket` and, maybe, `visit`.")
    visit = form.get("visit") or None
    run = _run_id(form["ticket"], earlier, visit)
    try:
        await _once(site.store(), run, partial(site.launcher.rerun, listed, earlier, visit, run))
    except (RabbetError, ModelUnavailable) as refusal:
        raise Refused(str(refusal)) from None
    return go_to(request, link(run_path(run)))


def listed_for(site: Site, launched: Launched | None) -> Listed | None:
    """The listed program that a run is of, if any."""
    if launched and (listed := site.programs().get(launched.name)):
        flow = flow_of(launched.snapshot)
        return listed if listed.made(launched, flow.file if flow else None) else None
    return None


def composer_for(site: Site, conversation: str, last: RunSummary) -> StartForm | None:
    """The form for a chat's next message, which keeps the tags of its last one."""
    listed = site.programs().get(last.name) if conversation.startswith(CHAT_PREFIX) else None
    if not (listed and listed.kind == "agent"):
        return None
    typed = (tag for tag in last.tags.items() if tag not in PLAYGROUND_TAG.items())
    tags = "\n".join(map("=".join, typed))
    return StartForm(listed, Posted({"conversation": conversation, "tags": tags}))


def _listed(request: Request) -> Listed:
    name = unquote(request.path_params["program"])
    if listed := site_of(request).programs().get(name):
        return listed
    raise HTTPException(404, f"The playground has no program {name[:80]!r}.")


def _form(listed: Listed, posted: Posted) -> StartForm:
    try:
        return StartForm(listed, posted)
    except FlowFaults as faults:
        raise Refused(f"{listed.name} cannot be started until it is mended:\n{faults}") from None


def _run_id(*request: object) -> str:
    """The same form sent twice gives one id, and so one run."""
    return hashlib.sha256(msgspec.json.encode(request)).hexdigest()[:16]


async def _once(store: Store, run: str, begin: Callable[[], Awaitable[None]]) -> None:
    async def unless_begun() -> None:
        async with _starting.setdefault(run, asyncio.Lock()):
            with suppress(UnknownRun):
                await store.summary(run)
                return
            await begin()

    # A browser gives up its first request when the second is sent.
    await asyncio.shield(unless_begun())
