"""Results go to stdout and all else to stderr, and whatever a model wrote stays text on both."""

import json
import re
import sys
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from rabbet.events import Spend
from rabbet.flow.faults import Fault


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_USE = 2
    WAITING = 3
    INTERRUPTED = 130


# Control characters but tab and newline, direction overrides, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """`text` with nothing in it that a terminal would obey. JSON stays the same JSON."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(safe(text[: width * 4]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def show(text: str) -> None:
    print(safe(text), flush=True)


def show_json(document: Any) -> None:
    show(json.dumps(document, indent=2, ensure_ascii=False))


def say(text: str) -> None:
    print(safe(text), file=sys.stderr, flush=True)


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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def seconds(milliseconds: float) -> str:
    minutes, rest = divmod(milliseconds / 1000, 60)
    return f"{int(minutes)}m{int(rest):02}s" if minutes else f"{rest:.1f}s"


def dollars(cost: float | None, partial: bool = False) -> str:
    if cost is None:
        return "cost unknown"
    return f"{'at least ' if partial else ''}${cost:.{2 if cost >= 1 or not cost else 4}f}"


def spent(spend: Spend) -> str:
    return f"{counted(spend.tokens.total, 'token')}, {dollars(spend.cost, spend.partial)}"
