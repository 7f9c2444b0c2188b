"""Reads a suite from YAML, and finds every fault in it and its cases before a model is called."""

from pathlib import Path

from rabbet.errors import Refused
from rabbet.evals.effects import Approving
from rabbet.evals.files.case_reader import CaseReader
from rabbet.evals.files.metric_forms import MetricReader, fraction
from rabbet.evals.suite import Suite
from rabbet.evals.targets import AgentFile, FlowTarget, Target, as_target
from rabbet.flow.faults import FlowFaults
from rabbet.flow.read import Report, Written, forms, read_yaml
from rabbet.flow.read.forms import Form, WrongForm
from rabbet.flow.read.mapping import MappingReader
from rabbet.runtime import Flow
from rabbet.runtime.catalogue import Catalogue
from rabbet.runtime.catalogue.roots import read_source, roots_around
from rabbet.runtime.loading import load_program
from rabbet.runtime.perform.team import Team
from rabbet.runtime.programs.references import is_reference


def _cases(written: Written) -> Written:
    if not isinstance(written.value, str | list) or not written.value:
        raise WrongForm(written, "a list of cases, or the name of a CSV or JSON Lines file")
    return written


_SETTINGS: dict[str, Form] = {
    "repeat": forms.count(1),
    "timeout": forms.duration,
    "min-pass-rate": fraction,
    "concurrency": forms.count(1),
}
_FORMS: dict[str, Form] = {
    **dict.fromkeys(("name", "description", "flow", "agent", "workflow"), forms.text),
    "cases": _cases,
    "metrics": forms.anything,
    "auto-approve": forms.list_of(forms.text, "a list of tools' names"),
    **_SETTINGS,
}


def read_suite(path: Path) -> Suite:
    """Read the suite at `path`. Raises `FlowFaults`."""
    report = Report(read_source(path, "not-a-suite"))
    written = read_yaml(report)
    if not isinstance(written.value, dict):
        cure = "write `name:`, `flow:` or `agent:`, and `cases:`"
        raise report.refusal("not-a-suite", written, f"the file has no keys; {cure}")
    keys = MappingReader(report, written)
    keys.read_closed(_FORMS, {"name": path.stem, "cases": "cases.csv"}, "a suite")
    target = _target(keys, path.parent)
    reader = MetricReader(report, path.parent, target.output if target else None)
    metrics = reader.read(keys, "metrics")
    cases = CaseReader(report, target, metrics, reader).read(keys, path.parent)
    if report.faults or target is None:
        raise FlowFaults(report.in_order())
    settings = {key.replace("-", "_"): keys.get(key) for key in _SETTINGS if key in keys}
    if "auto-approve" in keys:
        settings["approver"] = Approving(frozenset(keys.get("auto-approve")))
    return Suite(keys.get("name"), target, cases, metrics=metrics or (), **settings)


def _own_roots(folder: Path) -> list[Path]:
    """The roots in which a suite in `folder` looks for its target first.

    These are the folder itself, unless it is named `evals`, and then the parent of the nearest
    `evals`.
    """
    holders = [each.parent for each in (folder, *folder.parents) if each.name == "evals"]
    return holders[:1] if folder.name == "evals" else [folder, *holders[:1]]


def _target(keys: MappingReader, folder: Path) -> Target | None:
    given = [key for key in ("flow", "agent", "workflow") if key in keys]
    if not given:
        keys.fault("missing-key", "flow", "a suite needs `flow` or `agent`; add `flow: NAME`")
    elif len(given) > 1:
        keys.fault("twin-keys", given[1], "a suite tests a `flow` or an `agent`; keep one")
    elif (name := keys.get(given[0])) and (is_reference(name) or given == ["workflow"]):
        is_beside = (folder / name.rpartition(":")[0]).is_file()
        try:
            return as_target(load_program(name, folder if is_beside else None))
        except (Refused, FlowFaults, TypeError) as refusal:
            keys.fault(
                "unknown-agent" if "agent" in given else "unknown-flow", given[0], str(refusal)
            )
    elif name:
        roots = _own_roots(folder)
        catalogue = Catalogue(dict.fromkeys([*roots, *roots_around(None, Path.cwd())]))
        try:
            if given == ["flow"]:
                return FlowTarget(Flow(*catalogue.flow(name)))
            spec, snapshot = catalogue.agent(name)
            return AgentFile(Team(snapshot, tree=Path.cwd()), spec.name)
        except FlowFaults as refusal:
            # An unknown name is reported in this file. Other faults stay in their own files.
            here = keys.place(given[0])
            keys.report.faults += [
                fault if Path(fault.file).is_absolute() else here.fault(fault.code, fault.message)
                for fault in refusal.faults
            ]
    return None
