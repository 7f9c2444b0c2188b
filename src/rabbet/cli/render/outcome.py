"""Printing how a run ended, and what to do next."""

import json
import shlex
import time

from rabbet.cli.render.output import Status, say, say_unlanded, show, show_json, spent
from rabbet.durable.facts import Wait
from rabbet.durable.questions import labels
from rabbet.runtime import Run
from rabbet.runtime.dry.run import DryRun
from rabbet.runtime.programs.flow import DECIDED_BY_THE_FLOW
from rabbet.values import as_json as as_json_data
from rabbet.values.display import as_text, brief, counted

_STATUS = {"done": Status.DONE, "running": Status.DONE, "waiting": Status.WAITING}
_FLAGS_TO_GO_ON = {"budget": " --max-tokens N (or --max-usd N)", "nobody": " --ask park"}


def report(run: Run, as_json: bool) -> Status:
    for note in run.notes:
        say(note)
    if run.saved:
        say(f"Reused {counted(len(run.reused), 'visit')}, which saved {spent(run.saved)}.")
        for path in run.reused:
            say(f"  {path}")
    say_unlanded(run.branches)
    for wait in run.waiting:
        say(waiting_text(run.id, wait))
    say(_summary(run))
    if as_json:
        show_json(run.to_dict())
    elif run.output is not None:
        show(as_text(as_json_data(run.output)))
    return _STATUS.get(run.status, Status.FAILED)


def show_dry_run(run: DryRun, *, prompts: bool) -> None:
    for visit in run.visits:
        if prompts and visit.prompt:
            say(f"--- {visit.path}\n{visit.prompt}\n")
        answer = json.dumps(visit.to_dict()["answer"], ensure_ascii=False)
        say(f"{visit.path} -> {brief(answer)}" + ("\n" if prompts else ""))


def waiting_text(run: str, wait: Wait) -> str:
    if wait.kind == "timer":
        due = time.strftime("%Y-%m-%d %H:%M", time.localtime(wait.deadline))
        cure = f"A Runtime or a worker then goes on, or:\n  rabbet resume {run}"
        return f"{wait.visit} is due at {due}. {cure}"
    call = f"{wait.tool} with {brief(json.dumps(wait.args, ensure_ascii=False), 2000)}"
    if wait.kind == "doubt":
        return (
            f"{wait.visit} is in doubt: {call} was cut off, and may have taken effect.\n"
            f"  rabbet resume {run} --in-doubt retry|fail\n"
            f"  rabbet answer {run} done --result JSON --visit {shlex.quote(wait.visit)}"
        )
    if wait.kind == "result":
        return (
            f"{wait.visit} waits for its client to run {call}.\n"
            f"  rabbet answer {run} done --result JSON --visit {shlex.quote(wait.visit)}"
        )
    what, form = f"waits for approval to run {call}", "yes|no"
    if question := wait.question:
        what = f"asks: {question.question}" + (question.material and f"\n\n{question.material}\n")
        if not question.confirm:
            forms = [*labels(question), *(["TEXT"] * (question.custom or not question.options))]
            form = "|".join(map(shlex.quote, forms))
    return f"{wait.visit} {what}\n  rabbet answer {run} {form} --visit {shlex.quote(wait.visit)}"


def _summary(run: Run) -> str:
    if isinstance(run, DryRun) and run.unscripted:
        return f"unscripted: {run.unscripted}"
    name = "dry run" if isinstance(run, DryRun) else f"run {run.id}"
    line = f"{name} {run.status}" + ("" if isinstance(run, DryRun) else f" ({spent(run.spend)})")
    if run.failed_visits:
        line += f", but {counted(run.failed_visits, 'visit')} failed"
    if run.error:
        line += f"{f' at {run.path}' if run.path else ''}: {run.error.kind}: {run.error.message}"
        if not isinstance(run, DryRun) and run.error.kind not in DECIDED_BY_THE_FLOW:
            line += f"\nGo on with: rabbet resume {run.id}{_FLAGS_TO_GO_ON.get(run.error.kind, '')}"
    return line
