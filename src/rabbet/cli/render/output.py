"""Results go to stdout and all else to stderr, and whatever a model wrote stays text on both."""

import json
import sys
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from rabbet.events import Spend
from rabbet.flow.faults import Fault
from rabbet.values.display import counted, dollars, visible


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_USE = 2
    WAITING = 3
    INTERRUPTED = 130


def show(text: str) -> None:
    print(visible(text), flush=True)


def show_json(document: Any) -> None:
    show(json.dumps(document, indent=2, ensure_ascii=False))


def say(text: str) -> None:
    print(visible(text), file=sys.stderr, flush=True)


def say_unlanded(branches: Iterable[str]) -> None:
    for branch in branches:
        say(f"Work that did not land is on the branch {branch}.")


def faults_text(faults: Iterable[Fault], label: str = "") -> str:
    return "\n".join(f"{label}{fault}{_quoted(fault)}" for fault in faults)


def _quoted(fault: Fault) -> str:
    if not fault.source_line.strip():
        return ""
    start = max(0, fault.column - 80)
    line = fault.source_line[start : start + 160].replace("\t", " ")
    return f"\n    {line}\n    {' ' * (fault.column - 1 - start)}^"


def seconds(milliseconds: float) -> str:
    minutes, rest = divmod(milliseconds / 1000, 60)
    return f"{int(minutes)}m{int(rest):02}s" if minutes else f"{rest:.1f}s"


def spent(spend: Spend) -> str:
    cost = "cost unknown" if spend.cost is None else dollars(spend.cost, spend.partial)
    return f"{counted(spend.tokens.total, 'token')}, {cost}"
