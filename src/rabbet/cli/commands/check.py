"""The commands that read flows and run nothing."""

import click

from rabbet.cli.errors import command
from rabbet.cli.options import AS_JSON, TIMEOUT
from rabbet.cli.render.output import Status, faults_text, say, seconds, show, show_json
from rabbet.flow.faults import distinct
from rabbet.values.display import counted, dollars


@command
@click.argument("flows", metavar="[FLOW]...", nargs=-1)
@AS_JSON
def check(flows: tuple[str, ...], as_json: bool) -> Status:
    """Find every fault that can be found without a model.

    FLOW is a flow's name, or the path of a flow or agent file. By default: all of the project's.
    """
    from rabbet.runtime.catalogue import check_one, check_root, project_files

    if not (flows or project_files()):
        say("There are no flows or agents here; `rabbet init` makes some.")
    found = [check_one(flow) for flow in flows] if flows else [check_root()]
    faults = distinct(fault for each, _ in found for fault in each)
    warnings = distinct(warning for _, each in found for warning in each)
    if warnings:
        say(faults_text(warnings, "warning: "))
    if as_json:
        show_json({"faults": [fault.to_dict() for fault in faults]})
    elif faults:
        show(faults_text(faults))
    say(f"{counted(len(faults), 'fault')}." if faults else "No faults.")
    return Status.BAD_USE if faults else Status.DONE


@command
@click.argument("flow")
@click.option("--mermaid", is_flag=True, help="Draw it as a flowchart.")
@TIMEOUT
@AS_JSON
def plan(flow: str, mermaid: bool, timeout: float | None, as_json: bool) -> None:
    """Show a flow's tree, its worst case, and what past runs took."""
    from rabbet.flow import render
    from rabbet.runtime.agents_in_tools import tools_with_agents
    from rabbet.runtime.catalogue import find_flow
    from rabbet.runtime.past_runs import past_runs

    checked, snapshot = find_flow(flow)
    if mermaid:
        chart = render.mermaid(checked)
        return show_json({"mermaid": chart}) if as_json else show(chart)
    worst = render.plan(checked, timeout=timeout, with_agents=tools_with_agents(snapshot))
    past = past_runs(checked.name)
    if as_json:
        return show_json(worst.to_dict() | ({"recorded": past.to_dict()} if past else {}))
    show("\n".join(render.plan_lines(worst)))
    if past:
        show(f"\nFrom {counted(past.runs, 'recorded run')}:")
        for label, figures in (("median", past.median), ("90th percentile", past.p90)):
            show(f"  {label}: {dollars(figures.cost)}, {seconds(figures.seconds * 1000)}")
    return None
