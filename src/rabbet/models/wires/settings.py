"""Changing a request's settings to the nearest that a model takes."""

from typing import Any

from msgspec.structs import replace

from rabbet.models.model import Settings
from rabbet.models.profiles import EFFORTS, Profile

_BUDGETS = {"minimal": 128, "low": 2048, "medium": 8192, "high": 24576}
_LARGEST_BUDGET = 32768


def fitted(settings: Settings, profile: Profile) -> Settings:
    quirks = profile.quirks
    changes: dict[str, Any] = {}
    if settings.max_tokens and settings.max_tokens > profile.most_output:
        changes["max_tokens"] = profile.most_output
    reasoning = settings.reasoning
    if reasoning is not None:
        limit = min(settings.max_tokens or profile.most_output, profile.most_output)
        reasoning = changes["reasoning"] = _reasoning(reasoning, profile, limit)
    is_fixed = reasons(reasoning) and "no_sampling_while_reasoning" in quirks
    if settings.temperature is not None and (is_fixed or "no_temperature" in quirks):
        changes["temperature"] = None
    if settings.top_p is not None and (is_fixed or "no_top_p" in quirks):
        changes["top_p"] = None
    if settings.stop and "no_stop" in quirks:
        changes["stop"] = ()
    return replace(settings, **changes) if changes else settings


def reasons(reasoning: str | int | None) -> bool:
    """Whether a `reasoning` setting asks for some."""
    return reasoning not in (None, 0, "none")


def effort(reasoning: str | int | None) -> str | None:
    """The reasoning setting as a word, for APIs that do not take a number of thinking tokens."""
    if not isinstance(reasoning, int):
        return reasoning
    if reasoning <= 0:
        return "none"
    return "low" if reasoning <= 2048 else "medium" if reasoning <= 16384 else "high"


def _reasoning(asked: str | int, profile: Profile, limit: int) -> str | int | None:
    """Asking for some reasoning never gives `none`. At worst it is left to the provider."""
    takes_budget = "no_budget" not in profile.quirks
    if not reasons(asked):
        if "none" in profile.efforts:
            return asked
        word = "minimal"
    elif isinstance(asked, int):
        if takes_budget:
            return _budget(asked, profile, limit)
        word = (asked > 0 and effort(asked)) or "medium"
    elif asked in EFFORTS:
        word = asked
    else:
        return asked  # A word that only this provider knows.
    wanted = EFFORTS.index(word)
    taken: list[str] = [each for each in reversed(EFFORTS[1:]) if each in profile.efforts]
    if taken:
        return min(taken, key=lambda each: abs(EFFORTS.index(each) - wanted))
    return _budget(_BUDGETS.get(word, _LARGEST_BUDGET), profile, limit) if takes_budget else None


def _budget(tokens: int, profile: Profile, limit: int) -> int | None:
    if tokens < 0:
        return tokens  # Gemini's way to let the model decide.
    tokens = min(max(tokens, profile.least_budget), profile.most_budget)
    if "budget_below_max_tokens" not in profile.quirks or tokens < limit:
        return tokens
    tokens = max(limit // 2, profile.least_budget)  # The answer needs room too.
    return tokens if tokens < limit else None
