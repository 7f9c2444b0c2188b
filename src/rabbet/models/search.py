"""`WebSearch`: asking a provider to search the web while its model writes a reply."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import force_setattr

WEB_SEARCH = "web_search"
"""Its name in an agent file, and among the tools that a model sees."""

_DOMAIN = re.compile(r"[^\s/:,]+(/\S*)?")
_PLACES = ("city", "region", "country", "timezone")


class WebSearch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The provider's own web search. Give it among an agent's `tools`.

    A provider that cannot search, or cannot keep to one of the first three options, is not asked.

    Attributes:
        allowed_domains: Search only these, such as `python.org`.
        blocked_domains: Search all but these.
        max_uses: The most searches in one request.
        city: The user's city, for local results.
        region: The user's state or region.
        country: The user's country, as two letters such as `DE`.
        timezone: The user's time zone, such as `Europe/Berlin`.
    """

    allowed_domains: Sequence[str] = ()
    blocked_domains: Sequence[str] = ()
    max_uses: int | None = None
    city: str = ""
    region: str = ""
    country: str = ""
    timezone: str = ""

    def __post_init__(self) -> None:
        for name in ("allowed_domains", "blocked_domains"):
            force_setattr(self, name, _domains(name, getattr(self, name)))
        if self.allowed_domains and self.blocked_domains:
            raise ValueError("give `allowed_domains` or `blocked_domains`, and not both")
        if self.max_uses is not None and not (type(self.max_uses) is int and self.max_uses > 0):
            raise ValueError(f"`max_uses` is a whole number from 1 up, not {self.max_uses!r}")
        for name, place in self.location.items():
            if not isinstance(place, str):
                raise TypeError(f"`{name}` is a string, not {place!r}")
        if self.country and not re.fullmatch("[A-Z]{2}", self.country):
            raise ValueError(f"`country` is two capital letters, as in 'DE', not {self.country!r}")

    @property
    def location(self) -> dict[str, str]:
        """Those of `city`, `region`, `country` and `timezone` that are set."""
        return {name: place for name in _PLACES if (place := getattr(self, name))}


def _domains(name: str, given: object) -> tuple[str, ...]:
    if isinstance(given, str):
        given = (given,)
    if not isinstance(given, Sequence | set | frozenset):
        raise TypeError(f"`{name}` is a list of domains, not {given!r}")
    for domain in given:
        if not (isinstance(domain, str) and _DOMAIN.fullmatch(domain)):
            raise ValueError(
                f"`{name}` has {domain!r}: write each domain like 'python.org', with no https://"
            )
    return tuple(sorted(set(given)))
