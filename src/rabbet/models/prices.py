"""Works out what a request cost, in dollars.

The server's own bill comes first, then the user's price, then the list in genai-prices.
An unknown price is None, and never zero.
"""

from __future__ import annotations

import logging
import math
import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from rabbet.events import Tokens
from rabbet.models.model import Model, Usage
from rabbet.models.providers import PROVIDERS
from rabbet.models.recovery import Failover

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

Pricer = Callable[[Tokens, int], float]
"""Gives the dollars for some tokens and a number of web searches."""

_VERSION_SUFFIX = re.compile(
    r"([-@](latest|preview|exp|\d{3,8}|\d{4}-\d\d-\d\d|\d\d-\d\d(\d\d)?))+$"
)
_BEDROCK_SUFFIX = re.compile(r"(-v\d+)?:\d+$")


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens, and for a thousand web searches."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    searches: float | None = None

    def __post_init__(self) -> None:
        for rate in (self.input, self.output, self.cached or 0, self.cache_write or 0):
            if not 0 <= rate < math.inf:
                raise ValueError(f"a price is dollars for a million tokens, and cannot be {rate}")
        if not 0 <= (self.searches or 0) < math.inf:
            raise ValueError(f"`searches` is dollars for a thousand, and cannot be {self.searches}")

    def __call__(self, tokens: Tokens, searches: int) -> float:
        cached = self.input if self.cached is None else self.cached
        written = self.input if self.cache_write is None else self.cache_write
        fresh = tokens.prompt - tokens.cached - tokens.cache_write
        prompt = fresh * self.input + tokens.cached * cached + tokens.cache_write * written
        fees = searches * (self.searches or 0) / 1000
        return (prompt + tokens.completion * self.output) / 1e6 + fees


_set: dict[str, Price] = {}


def set_price(
    model: str,
    *,
    input: float,
    output: float,
    cached: float | None = None,
    cache_write: float | None = None,
    searches: float | None = None,
) -> None:
    """Set a model's price for this process, in dollars for a million tokens.

    Args:
        model: `provider/name`.
        input: The rate for prompt tokens.
        output: The rate for completion tokens.
        cached: The rate for prompt tokens read from the cache. By default, `input`.
        cache_write: The rate for those written to the cache. By default, `input`.
        searches: The dollars for a thousand web searches. By default, the listed fee.
    """
    if "/" not in model:
        raise ValueError(f"{model!r} does not name a model: write provider/name")
    _set[model] = Price(input, output, cached, cache_write, searches)


def cost_of(usage: Usage) -> float | None:
    """The cost in dollars, or None. It never raises, so a paid reply is never lost over a price.

    Args:
        usage: What one request used, and on which model.
    """
    if usage.billed is not None:
        return usage.billed
    if not usage.counted or (pricer := _pricer(usage.provider, usage.model)) is None:
        return None
    tokens = usage.tokens
    cached = min(tokens.cached, tokens.prompt)  # A server's counts need not add up.
    written = min(tokens.cache_write, tokens.prompt - cached)
    try:
        cost = pricer(Tokens(tokens.prompt, tokens.completion, cached, written), 0)
        if not usage.searches:
            return cost
        if (fee := _search_fee(usage.provider, usage.model)) is not None:
            return cost + fee * usage.searches
        _warn_once(
            f"The fee for a web search on {usage.provider}/{usage.model} is unknown, and so is the "
            "cost of a step that searches: give it with set_price(…, searches=…)."
        )
        return None
    except Exception as error:
        _warn_once(f"The cost of {usage.provider}/{usage.model} is unknown: {error!r}.")
        return None


def preload_prices() -> None:
    """Read the price file and the list now, while there are descriptors to read them with."""
    _pricer("openai", "")


def unpriced(model: Model) -> list[str]:
    """The names of the models whose price is not known.

    Args:
        model: A model, which is checked along with its failover list.
    """
    if isinstance(model, Failover):
        return [name for each in model.models for name in unpriced(each)]
    provider, _, name = model.name.partition("/")
    return [] if _pricer(provider, name) else [model.name]


def unpriced_searches(model: Model) -> list[str]:
    """The names of the models, with their failover list, whose fee for a search is not known."""
    if isinstance(model, Failover):
        return [name for each in model.models for name in unpriced_searches(each)]
    provider, _, name = model.name.partition("/")
    is_known = provider in ("local", "openrouter") or _search_fee(provider, name) is not None
    return [] if is_known else [model.name]


def _search_fee(provider: str, name: str) -> float | None:
    pricer = _pricer(provider, name)
    if isinstance(pricer, Price):
        if pricer.searches is not None:
            return pricer.searches / 1000
        row = PROVIDERS.get(provider)
        pricer = _listed(row.price_list or provider, name.lower()) if row else None
    # The list prices a search at nothing where it has no fee for one.
    return (pricer(Tokens(), 1) - pricer(Tokens(), 0) or None) if pricer else None


def _pricer(provider: str, name: str) -> Pricer | None:
    """Failures are not cached, so a price that could not be loaded is tried again next time."""
    model = f"{provider}/{name}"
    if model in _set:
        return _set[model]
    free = Price(0, 0) if provider == "local" else None
    try:
        # A broken file hides the list too, since the file may be meant to overrule it.
        filed = _price_file(os.environ.get("RABBET_PRICES"), os.environ.get("XDG_CONFIG_HOME"))
        if model in filed:
            return filed[model]
        if free or provider not in PROVIDERS:
            return free
        return _listed(PROVIDERS[provider].price_list or provider, name.lower())
    except _BadPriceFile as error:
        _warn_once(str(error))
    except Exception as error:
        _warn_once(f"Costs are unknown while the prices cannot be loaded: {error!r}.")
    return free


class _BadPriceFile(Exception):
    pass


@lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    logging.getLogger("rabbet").warning("%s", message)


@lru_cache(maxsize=8)
def _price_file(named: str | None, _config_home: str | None) -> dict[str, Price]:
    """The user's prices. `_config_home` is an argument only so that the cache depends on it."""
    from platformdirs import user_config_path

    path = Path(named).expanduser() if named else user_config_path("rabbet") / "prices.json"
    if not named and not path.exists():
        return {}
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, Price])
    except (OSError, ValueError) as error:
        raise _BadPriceFile(
            f"Costs are unknown, because {path} cannot be read: {error}. It should look like "
            '{"provider/name": {"input": 1.25, "output": 10}}, in dollars for a million tokens.'
        ) from error


@lru_cache(maxsize=1024)
def _listed(provider_id: str, name: str) -> Pricer | None:
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    providers = get_snapshot().providers
    provider = next((each for each in providers if each.id == provider_id), None)
    info = provider and provider.find_model(name, all_providers=providers)
    if not provider or not info or not _is_named(info, name):
        return None

    def price(tokens: Tokens, searches: int) -> float:
        usage = genai_prices.Usage(
            input_tokens=tokens.prompt,
            output_tokens=tokens.completion,
            cache_read_tokens=tokens.cached,
            cache_write_tokens=tokens.cache_write,
            **({"web_searches": searches} if searches else {}),
        )
        return float(info.calc_price(usage, provider).total_price)

    # An entry with no price for tokens is not known to be free, unless its name says so.
    return price if name.endswith(":free") or price(Tokens(1000, 1000), 0) else None


def _is_named(info: ModelInfo, name: str) -> bool:
    """Whether the entry is for this very model. The list also matches similar names."""
    if not (info.is_match(f"{name}-other") or info.is_match(f"other-{name}")):
        return True
    for stem in (name, _VERSION_SUFFIX.sub("", name), _BEDROCK_SUFFIX.sub("", name)):
        is_least = info.is_match(stem) and not (info.is_match(stem[:-1]) or info.is_match(stem[1:]))
        if is_least or stem == info.id.lower():
            return True
    return False
