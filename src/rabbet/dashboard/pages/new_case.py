"""`/runs/ID/case`: turns a run into a case of one of the project's eval suites."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rabbet.dashboard import query
from rabbet.dashboard.cards import flow_of
from rabbet.dashboard.forms import go_to, read_form
from rabbet.dashboard.links import link, run_path
from rabbet.dashboard.pages.playground import listed_for
from rabbet.dashboard.site import Context, Routes, Site, page, render, run_of, site_of
from rabbet.dashboard.transcript import prompt_media, turns_of
from rabbet.dashboard.truncation import Truncator
from rabbet.dashboard.typed_json import typed_json
from rabbet.errors import Refused
from rabbet.evals.files.project_suites import ProjectSuites
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import AskNode
from rabbet.flow.survey import every_node
from rabbet.runtime import Flow
from rabbet.runtime.catalogue.roots import root_of
from rabbet.runtime.files import RunFiles
from rabbet.runtime.preflight import needs_a_person
from rabbet.runtime.programs.references import reference_to
from rabbet.store import Store, Trace
from rabbet.tables.cells import exact_json
from rabbet.values.display import as_text

routes = Routes()


@routes.get("/runs/{run}/case")
@page("new_case.html")
async def form(request: Request, store: Store) -> Context:
    suites, trace = _suites(request), await store.trace(await run_of(request))
    context, output = _context(site_of(request), suites, trace), trace.output
    typed = {
        "suite": next(iter(context["suites"]), ""),
        "new": "" if context["suites"] else trace.summary.name,
        "expect": "" if output is None else as_text(output),
        "format": "text" if isinstance(output, str | None) else "json",
    }
    added = query.text(request, "added")
    added = added if added in context["suites"] else None
    command = shlex.join(["rabbet", "eval", added or ""])
    return context | {"typed": typed, "problems": {}, "added": added, "command": command}


@routes.post("/runs/{run}/case")
async def add(request: Request) -> Response:
    site, suites, run = site_of(request), _suites(request), await run_of(request)
    trace, typed = await site.store().trace(run), await read_form(request)
    context = _context(site, suites, trace)
    contents = await RunFiles(site.store(), run).contents(context["input"])
    case = {"name": typed.get("name", "").strip() or None, "input": context["input"]}
    # Nothing is awaited from here on, so two requests cannot both read a suite and then write it.
    field = "expect"
    try:
        case["expect"] = _expected(typed)
        field = "suite" if typed.get("suite") else "new"
        path, target = _chosen(site, suites, trace, typed, context["suites"])
        field = "case"
        suites.add(path, {k: v for k, v in case.items() if v is not None}, contents, target)
    except Refused as refusal:
        context |= {"typed": typed, "problems": {field: str(refusal)}, "added": None}
        return render("new_case.html", context | {"cut": Truncator(request).cut}, 422)
    return go_to(request, link(f"{run_path(run)}/case", added=os.path.relpath(path, suites.top)))


def _suites(request: Request) -> ProjectSuites:
    if project := site_of(request).project:
        return ProjectSuites(project)
    raise HTTPException(404, "This dashboard writes no suites: it was given no `project`.")


def _context(site: Site, suites: ProjectSuites, trace: Trace) -> Context:
    run, launched = trace.summary, trace.launched
    input = launched.given if launched and launched.given is not None else trace.input
    if input is None or (input == "" and run.kind != "flow"):
        raise Refused(f"run {run.run} has no stored input, and a case needs one")
    sound, broken = suites.testing(run.name)
    turns = turns_of(trace)[:1] if run.kind == "agent" else []
    waits = (wait for visit in trace.by_path.values() for wait in visit.waits.values())
    return {
        "run": run,
        "input": input,
        "suites": sound,
        "broken": broken,
        "top": suites.top,
        "has_media": any(map(prompt_media, turns)),
        "unanswerable": _unanswerable(site, trace),
        "approvals": sorted({each.tool for each in waits if each.kind == "approval" and each.tool}),
    }


def _unanswerable(site: Site, trace: Trace) -> list[str]:
    """The flow's questions for which `rabbet eval` would refuse it, in today's file if it loads."""
    flow = flow_of(trace.launched.snapshot) if trace.launched else None
    if flow and (listed := listed_for(site, trace.launched)):
        with suppress(FlowFaults):
            flow = today.checked if isinstance(today := listed.load(), Flow) else flow
    nodes = every_node(flow) if flow else ()
    return [node.id for node in nodes if isinstance(node, AskNode) and needs_a_person(node)]


def _expected(typed: dict[str, str]) -> Any:
    if not (text := typed.get("expect", "")).strip():
        return None
    if typed.get("format") != "json":
        return text
    try:
        typed_json(text)
        return exact_json(text)
    except ValueError as error:
        raise Refused(f"This is not JSON that a suite can hold: {error}") from None


def _chosen(
    site: Site, suites: ProjectSuites, trace: Trace, typed: dict[str, str], offered: list[str]
) -> tuple[Path, dict[str, str] | None]:
    """The suite's file, and for a new one the key that names its target."""
    if name := typed.get("suite"):
        if name not in offered:
            raise Refused(f"This is no suite of {trace.summary.name} that loads: choose another.")
        return suites.paths()[name], None
    run, launched = trace.summary, trace.launched
    flow = flow_of(launched.snapshot) if launched else None
    path = suites.new_path(typed.get("new", "").strip(), root_of(Path(flow.file)) if flow else None)
    python = launched and (launched.agent or launched.workflow)
    reference, listed = python.reference if python else None, site.programs().get(run.name)
    if not reference and listed and listed.kind == run.kind != "flow":
        program = listed.load()
        assert not isinstance(program, Flow)
        reference = reference_to(program, program.made_in)
    if not reference:  # A flow or an agent's file is found by its name.
        return path, {run.kind: run.name}
    is_own = suites.holds(Path(reference.file)) and "site-packages" not in reference.file
    where = os.path.relpath(reference.file, path.parent) if is_own else reference.module
    return path, {run.kind: f"{where}:{reference.name}"}
