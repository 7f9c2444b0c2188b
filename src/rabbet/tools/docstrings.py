"""Splitting a docstring into a tool's description and those of its parameters.

Only the entries of parameters that the model is offered are moved. Everything else stays in the
description as it was written, so the model reads all of it, in whatever style it is.
"""

import re
from collections.abc import Collection
from inspect import cleandoc

_HEADING = re.compile(
    r"\s*(args|arguments|params|parameters|keyword arg(ument)?s|other parameters|attributes):?\s*",
    re.IGNORECASE,
)
_UNDERLINE = re.compile(r"\s*(-{3,}|={3,})\s*")
_NAME = r"\\?\*{0,2}\\?\*?(?P<name>\w+)"
_GOOGLE = re.compile(rf"\s*(- )?{_NAME}\s*(\((?P<type>.*?)\))?\s*:(?P<text>.*)")
_NUMPY = re.compile(rf"\s*{_NAME}\s*(:(?P<type>.*))?(?P<text>)")
_SPHINX = re.compile(
    rf"\s*[:@](param|parameter|arg|argument|key|keyword)\s+((?P<type>[^:]*)\s)?{_NAME}:(?P<text>.*)"
)
_PLAIN_TYPE = re.compile(r"(str|int|float|bool|list|dict|optional|[\s,|\[\]])*", re.IGNORECASE)


def read_docstring(
    text: str, offered: Collection[str], hidden: Collection[str] = ()
) -> tuple[str, dict[str, str]]:
    """The description, and each offered parameter's. The entries of `hidden` ones are dropped."""
    lines, kept, notes = text.splitlines(), list[str](), dict[str, str]()
    style: re.Pattern[str] | None = None
    heading: list[str] = []  # It is kept only if one of its entries is.
    at = margin = 0
    while at < len(lines):
        line = lines[at]
        is_underlined = at + 1 < len(lines) and bool(_UNDERLINE.fullmatch(lines[at + 1]))
        if _HEADING.fullmatch(line) and (is_underlined or line.rstrip().endswith(":")):
            style, heading = (
                _NUMPY if is_underlined else _GOOGLE,
                lines[at : at + 1 + is_underlined],
            )
            at += len(heading)
            margin = next((_indent(each) for each in lines[at:] if each.strip()), 0)
            continue
        if line.strip() and (is_underlined or _indent(line) < margin):
            style, heading = None, []
        entry = _SPHINX.fullmatch(line) or (style.fullmatch(line) if style else None)
        end = _end_of_entry(lines, at) if entry else at + 1
        name = entry["name"] if entry else None
        if entry and name in offered and name not in notes:
            notes[entry["name"]] = _note(entry, lines[at + 1 : end])
        elif name not in hidden and line.strip():
            kept += [*heading, *lines[at:end]]
            heading = []
        elif not line.strip() and kept and kept[-1].strip():
            kept.append("")
        at = end
    return "\n".join(kept).strip(), {name: note for name, note in notes.items() if note}


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _end_of_entry(lines: list[str], start: int) -> int:
    end = start + 1
    for at in range(start + 1, len(lines)):
        if lines[at].strip():
            if _indent(lines[at]) <= _indent(lines[start]):
                break
            end = at + 1
    return end


def _note(entry: re.Match[str], following: list[str]) -> str:
    """A type such as `int` only repeats the schema, but `int, in cents` says more."""
    text = cleandoc("\n".join([entry["text"], *following])).strip()
    type = (entry["type"] or "").strip()
    return text if _PLAIN_TYPE.fullmatch(type) else f"({type}) {text}".strip()
