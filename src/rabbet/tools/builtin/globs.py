"""Matching paths against glob patterns with `**` and `{a,b}`, which `fnmatch` lacks."""

import re
from fnmatch import fnmatchcase

from rabbet.tools.tool import ToolError

_MOST_CHOICES = 256
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class Glob:
    """A pattern with a slash matches a whole path. One without matches a file name at any depth."""

    def __init__(self, pattern: str) -> None:
        self._choices = [
            choice.removeprefix("./").split("/") if "/" in choice else ["**", choice]
            for choice in _expanded(pattern + "**" * pattern.endswith("/"))
        ]

    def matches(self, path: str) -> bool:
        return any(_matches(choice, path.split("/")) for choice in self._choices)


def _expanded(pattern: str) -> list[str]:
    done, todo = [], [pattern]
    while todo:
        text = todo.pop()
        if braces := _BRACES.search(text):
            before, after = text[: braces.start()], text[braces.end() :]
            todo += [before + choice + after for choice in braces[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(todo) > _MOST_CHOICES:
            raise ToolError(f"The pattern has over {_MOST_CHOICES} alternatives. Use fewer braces.")
    return done


def _matches(pattern: list[str], names: list[str]) -> bool:
    reached = {0}  # Each count of leading names that the pattern so far can match.
    for part in pattern:
        if part == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and _fits(names[at], part)}
    return len(names) in reached


def _fits(name: str, part: str) -> bool:
    return name == part or fnmatchcase(name, part)  # A real name may have brackets: `[id].tsx`.
