"""How to reach an MCP server, and hiding the secrets in those settings from messages."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct

from rabbet.tools.tool import ToolError

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_NAMES_A_KEY = re.compile(r"key|token|secret|passw|auth|cookie|credential", re.IGNORECASE)
_SHORTEST_SECRET = 6
"""Hiding a value such as `1` or `true` would only garble the text around it."""


class Address(Struct, frozen=True, kw_only=True):
    """The command that starts a server, or the URL and headers that reach it."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: Path | None = None
    url: str = ""
    headers: dict[str, str] = {}
    variables: dict[str, str] = {}
    """The environment variables that `expanded` filled in, with their values."""

    @property
    def label(self) -> str:
        if self.command:
            return Path(self.command).name
        return re.split(r"[/?#]", self.url.split("://")[-1])[0].rpartition("@")[2]

    def expanded(self) -> Address:
        """A copy with each `${NAME}` or `${NAME:-default}` filled in. `$${NAME}` is an escape."""
        variables: dict[str, str] = {}

        def value_of(match: re.Match[str]) -> str:
            escaped, name, default = match.groups()
            if escaped:
                return match[0][1:]
            if not os.environ.get(name) and default is not None:
                return default
            if name not in os.environ:
                raise ToolError(f"needs the environment variable {name}: set it and run again")
            return variables.setdefault(name, os.environ[name])

        def fill(text: str) -> str:
            return _VARIABLE.sub(value_of, text)

        return Address(
            command=fill(self.command),
            args=tuple(map(fill, self.args)),
            env={name: fill(value) for name, value in self.env.items()},
            cwd=self.cwd,
            url=fill(self.url),
            headers={name: fill(value) for name, value in self.headers.items()},
            variables=variables,
        )

    def check(self) -> None:
        """Raise `ToolError` for a bad setting, before a library quotes its value in an error."""
        if self.cwd and not self.cwd.is_dir():
            raise ToolError(f"cannot start in {self.cwd}: there is no such folder")
        if not (self.command or _is_http(self.url)):
            raise ToolError("needs a command, or a url that starts with http:// or https://")
        for name, value in self.headers.items():
            if not (value.isascii() and value.strip().isprintable()):
                raise ToolError(f"has a {name} header that is not one line of ASCII: correct it")


class Secrets:
    """Hides a server's configured values in text.

    In an error, all of them are hidden. In a tool's result, only those whose name suggests a key
    are hidden, since a result may rightly mention another, such as a folder.
    """

    def __init__(self, address: Address) -> None:
        named = [*address.variables.items(), *address.env.items(), *address.headers.items()]
        # A server may quote the token of "Bearer <token>" alone.
        named += [(name, value.split()[-1]) for name, value in named if len(value.split()) == 2]
        url = urlsplit(address.url)
        named += [*parse_qsl(url.query), ("password", url.password or "")]
        stripped = [(name, value.strip()) for name, value in named]
        stripped.sort(key=lambda pair: -len(pair[1]))
        long_enough = [pair for pair in stripped if len(pair[1]) >= _SHORTEST_SECRET]
        self._values = [value for _, value in long_enough]
        self._keys = [value for name, value in long_enough if _NAMES_A_KEY.search(name)]

    def redact_error(self, text: str) -> str:
        return _without(self._values, text)

    def redact_result(self, text: str) -> str:
        return _without(self._keys, text)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _without(values: list[str], text: str) -> str:
    for value in values:
        text = text.replace(value, "[hidden]")
    return text
