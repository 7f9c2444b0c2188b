"""`/runs/ID`: one run, as an outline on a timeline beside the transcript of the part chosen."""

import secrets
from collections.abc import Iterable
from urllib.parse import quote

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rabbet.agent.facts import Prompted, ToolEnded
from rabbet.dashboard import media, query
from rabbet.dashboard.cards import flow_of, needs_of_run
from rabbet.dashboard.head_start import head_start
from rabbet.dashboard.links import link, run_path
from rabbet.dashboard.outline import Outline
from rabbet.dashboard.pages.playground import listed_for
from rabbet.dashboard.repeats import calls_so_far
from rabbet.dashboard.site import Context, Routes, page, run_of, site_of
from rabbet.dashboard.transcript import drafts_of, models_that_answered, turns_of
from rabbet.durable.facts import OVER
from rabbet.durable.keys import VisitPath
from rabbet.store import Store, VisitTrace
from rabbet.store.views.timeline import Timeline

VISITS, STEPS = 20, 100
"""A transcript ends with the visit that reaches either."""

routes = Routes()


@routes.get("/runs/{run}")
@head_start
@page("run.html")
async def run(request: Request, store: Store) -> Context:
    view = await view_of(store, await run_of(request), query.text(request, "visit"))
    needs = await needs_of_run(site_of(request), view["trace"], request.state.needs.all)
    can_rerun = view["run"].status in OVER and listed_for(site_of(request), view["trace"].launched)
    made = await calls_so_far(store, view["run"]) if can_rerun else []
    return view | {
        "side_effects": [*dict.fromkeys(each.tool for each in made if not each.is_idempotent)],
        "needs": needs,
        "rerun_ticket": can_rerun and secrets.token_hex(8),
        "has_project": site_of(request).project is not None,
    }


@routes.get("/runs/{run}/media/{digest}")
async def media_file(request: Request) -> Response:
    run, turn = await run_of(request), request.query_params.get("turn", "")
    for entry in await site_of(request).store().read_keys(run, [turn], [Prompted, ToolEnded]):
        fact = entry.fact
        assert isinstance(fact, Prompted | ToolEnded)
        for each in fact.message.media if isinstance(fact, Prompted) else fact.media:
            if media.digest(each) == request.path_params["digest"]:
                kind, name = media.safe_type(each), quote(media.file_name(each))
                how = "attachment" if kind == media.OPAQUE else "inline"
                headers = {"Content-Disposition": f"{how}; filename*=UTF-8''{name}"}
                return Response(each.data, headers=headers, media_type=kind)
    raise HTTPException(404, "The run has no such file.")


async def view_of(store: Store, run: str, chosen: str | None, *, is_whole: bool = False) -> Context:
    """What a run's page shows. With `is_whole`, its transcript has every visit."""
    trace = await store.trace(run)
    flow = flow_of(trace.launched.snapshot) if trace.launched else None
    timeline = Timeline(trace)
    outline = Outline(timeline, chosen)
    nodes = flow.nodes if flow else ()
    inside = [
        visit
        for visit in trace.by_path.values()
        if (visit.attempts or visit.outcome)
        and (not chosen or VisitPath(visit.path).is_within(chosen))
    ]
    block = trace.by_path.get(chosen or "")
    return {
        # Jinja's contexts are cycles. Visits left in one would wait for the collector, which takes
        # about as long over them as reading them did.
        "trace": msgspec.structs.replace(trace, visits=[], by_path={}),
        "run": trace.summary,
        "case": await store.eval_result_of(run),
        "flow": flow,
        "timeline": timeline,
        "rows": outline.turn(trace.turn) if trace.turn else outline.sequence(nodes, trace.visits),
        "chosen": chosen,
        "block_error": block.error if block and not block.attempts else None,
        "transcript": inside if is_whole else _transcript(inside),
        "drafts": [] if is_whole else await drafts_of(store, trace.summary),
        "models": models_that_answered(turns_of(trace)),
        "visit_link": lambda path: f"{link(run_path(run), visit=path)}#transcript",
        "visit_count": len(inside),
    }


def _transcript(visits: Iterable[VisitTrace]) -> list[VisitTrace]:
    shown, steps = [], 0
    for visit in visits:
        shown.append(visit)
        steps += sum(len(turn.steps) for turn in visit.turns)
        if len(shown) >= VISITS or steps >= STEPS:
            break
    return shown
