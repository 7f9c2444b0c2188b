"""Finds and loads a suite by its name or its path, whether it is written in YAML or Python."""

import os
from pathlib import Path

from rabbet.agent import Agent
from rabbet.errors import Refused
from rabbet.evals.files.modules import load_module
from rabbet.evals.files.suite_file import read_suite
from rabbet.evals.suite import Suite
from rabbet.flow.faults import FlowFaults, Place
from rabbet.flow.read.flow_file import canonical
from rabbet.runtime.catalogue.roots import absolute, missing, roots_around
from rabbet.runtime.programs.references import is_reference, load_written
from rabbet.values import nearest

SUFFIXES = (".yaml", ".yml", ".py")


def load_suite(name_or_path: str | Path) -> Suite:
    """Load a suite from a YAML file, or from a Python file that defines `suite`.

    Args:
        name_or_path: The file's path, or a name to look up in each root's `evals/` folder. A string
            is a path if it has a `/` or ends in `.yaml`, `.yml` or `.py`. `FILE.py:NAME` and
            `module:NAME` name a `Suite` in Python.

    Raises:
        FlowFaults: There is no such suite, or it has faults. All of them are listed.
    """
    given = name_or_path
    if isinstance(given, str) and is_reference(given):
        return _from_reference(given)
    is_path = isinstance(given, Path) or os.sep in given or given.lower().endswith(SUFFIXES)
    path = absolute(given) if is_path else _named(str(given))
    if not path.is_file():
        meant = nearest(path.stem, files := _suites_in(path.parent))
        cure = f"did you mean {files[meant]}?" if meant else "give a suite's path or its name"
        raise _unknown(path, f"there is no such file; {cure}")
    if path.suffix.lower() in (".csv", ".tsv", ".jsonl"):
        raise _unknown(path, f"this is a table; give a YAML suite with `cases: {path.name}`")
    return _from_python(path) if path.suffix == ".py" else read_suite(path)


def _named(name: str) -> Path:
    *own, shipped = roots_around(None, Path.cwd())
    folders = [root / "evals" for root in dict.fromkeys([*own, Path.cwd(), shipped])]
    suites = {name: path for each in reversed(folders) for name, path in _suites_in(each).items()}
    if canonical(name) not in suites:
        raise _unknown(name, str(missing("suite", name, sorted(suites), folders)))
    return suites[canonical(name)]


def _suites_in(folder: Path) -> dict[str, Path]:
    paths = (path for suffix in reversed(SUFFIXES) for path in folder.glob(f"[!._]*{suffix}"))
    return {canonical(path.stem): path for path in paths}


def _from_python(path: Path) -> Suite:
    try:
        suite = getattr(load_module(path), "suite", None)
    except ValueError as error:
        raise _unknown(path, str(error)) from None
    if not isinstance(suite, Suite):
        raise _unknown(path, "the file has no suite; add `suite = Suite(…)`")
    return suite


def _from_reference(written: str) -> Suite:
    try:
        found, _ = load_written(written, (Suite, Agent), Path.cwd())
    except Refused as refusal:
        raise _unknown(written, str(refusal)) from None
    if not isinstance(found, Suite):
        raise _unknown(written, f"this is an agent; give a YAML suite with `agent: {written}`")
    return found


def _unknown(where: str | Path, message: str) -> FlowFaults:
    return FlowFaults([Place(str(where)).fault("unknown-suite", message)])
