"""Applying an MCP server's `only`, `prefix`, `needs_approval` and `idempotent` options."""

import zlib
from collections.abc import Collection, Iterable

from rabbet.models.model import LONGEST_NAME, portable_name
from rabbet.tools.tool import ToolError

_Choice = bool | Collection[str] | None


class Policy:
    def __init__(
        self, needs_approval: _Choice, idempotent: _Choice, only: _Choice, prefix: str
    ) -> None:
        given = {"needs_approval": needs_approval, "idempotent": idempotent, "only": only}
        self._choices = {
            option: choice if isinstance(choice, bool) else _names(choice)
            for option, choice in given.items()
            if choice is not None
        }
        self._prefix = f"{prefix}_" if prefix[-1:].isalnum() else prefix

    def check(self, listed: Collection[str]) -> None:
        """Refuse an option that names an unknown tool: a typo could let a tool run unapproved."""
        for option, choice in self._choices.items():
            if not isinstance(choice, bool) and (unknown := choice - set(listed)):
                raise ToolError(
                    f"has no tool {min(unknown)!r}, which {option} names. "
                    f"Its tools are: {', '.join(listed) or 'none'}"
                )

    def applies(self, option: str, tool: str, *, otherwise: bool) -> bool:
        """Whether an option covers this tool, or `otherwise` if the option was not given."""
        choice = self._choices.get(option, otherwise)
        return choice if isinstance(choice, bool) else tool in choice

    def names(self, tools: Iterable[str]) -> dict[str, str]:
        """Give each tool a unique name that every provider accepts, whatever the list's order."""
        wanted = {tool: self._prefix + tool for tool in sorted(tools)}
        names = {tool: name for tool, name in wanted.items() if portable_name(name) == name}
        taken = set(names.values())
        for tool in (tool for tool in wanted if tool not in names):
            name = portable_name(wanted[tool])
            while name in taken:
                name = f"{name[: LONGEST_NAME - 9]}_{zlib.crc32(ascii((tool, name)).encode()):08x}"
            names[tool] = name
            taken.add(name)
        return names


def _names(choice: Collection[str]) -> frozenset[str]:
    return frozenset([choice] if isinstance(choice, str) else choice)
