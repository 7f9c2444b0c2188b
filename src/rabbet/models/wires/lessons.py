"""Reading a server's refusal for what it says about the requests that its model takes.

A lesson is only a guess. It is tried if it changes the request, and kept if that one succeeds.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rabbet.models.codec import decode
from rabbet.models.errors import ServerError
from rabbet.models.model import Request
from rabbet.models.profiles import EFFORTS, Profile, Quirk, facts

_SHARED: dict[Quirk, str] = {
    "no_forced_call": r"tool.?choice|\bforc(e|ed|es|ing)\b|function.?calling.?(config|mode)"
    r"|mode.{1,9}any",
    "no_system_prompt": r"not support .?system\b|system (role|messages?) (is |are )?not supported"
    r"|developer instruction is not enabled",
    "array_items": r"array schema (is )?missing .?items|items: missing field",
    "plain_property_names": r"property keys should match",
}
_SETTINGS: dict[Quirk, str] = {
    "no_top_p": r"\btop.?p\b",  # This is first, since some models take either but not both.
    "no_temperature": r"\btemperature\b",
    "no_stop": r"\bstop(.?sequences?)?\b",
}
_NOT_TAKEN = (
    r"(not|n't|no longer) (be |an? |currently |yet )?"
    r"(support|permit|allow|enabled|available|accept|recogni|compatible|valid param)"
    r"|unsupported|unknown|unrecogni[sz]ed|unexpected|deprecated|incompatible|cannot"
    r"|may only|or unset|only .{0,30}(allowed|supported)|must be (set to )?1(\.0)?\b(?! or)"
)
_BAD_VALUE = r"between|range|(less|more|greater) than \d|maximum|at most|too (long|many|large)"
_ABOUT_CONTENT = (
    r"\b(messages|input|contents|tools)(\W{1,4}\d| \d)|schema|\b(blocks?|items?|signature)\b"
    r"|reasoning_content"
)
"""An error about a message or a tool may name a setting by chance, as a property's name, say."""

_OUTPUT_LIMIT = r"max.?(output.?|completion.?)?tokens|maximum tokens"
_CEILING = (
    r"(?:\d >|at most|or equal to|limit of|range .{0,40}\[[01],|range is from 1 .{0,12}to|<="
    r"|(?:not|n't) (?:exceed|be (?:greater|more|larger|higher) than)|no more than|between [01] and"
    r"|maximum(?: allowed)?(?: value)? (?:of|is))"
    r" ?\W?(\d{3,9})(.{0,2}exclusive)?"
)
_BUDGET_RANGE = r"(?:between|from) (\d{1,9}) (?:and|to) (\d{1,9})"
_CHOICES = r"(?:(?:supported|valid|allowed) (?:values|levels|efforts)|one of|should be)(.*)"
_OPAQUE = r"request contains an invalid argument|too many states|too much branching"


def lessons_in(
    refusal: ServerError, patterns: Mapping[Quirk, str], sent: Request | None
) -> Iterator[Profile]:
    """What the refusal of a request may mean, likeliest first. `patterns` are a wire's own."""
    if refusal.status not in (400, 404, 422, 500) or "tool_use_failed" in refusal.said:
        return
    said = plain_words(refusal)
    if refusal.status == 500 and not re.search("not support|unsupported", said):
        return  # It is more likely a passing fault, and the next attempt would seem to confirm it.
    for quirk, pattern in {**_SHARED, **patterns}.items():
        if re.search(pattern, said, re.IGNORECASE):
            yield facts(quirk)
    if sent is None:
        return
    if not re.search(_ABOUT_CONTENT, said):
        yield from _about_settings(said, sent.settings.reasoning)
    if re.search(_OPAQUE, said):  # Gemini says no more when it cannot force a call of so many.
        yield Profile(most_forced=len(sent.tools) - 1)


def _about_settings(said: str, reasoning: str | int | None) -> Iterator[Profile]:
    refusing = " ".join([each for each in said.split(". ") if re.search(_NOT_TAKEN, each)])
    named = [quirk for quirk, name in _SETTINGS.items() if re.search(name, refusing)]
    if not re.search(_BAD_VALUE, said):  # A value out of range is the user's to correct.
        yield from map(facts, named)
    if "budget" not in said and re.search(_OUTPUT_LIMIT, said):
        if ceiling := re.search(_CEILING, re.sub(r"(?<=\d),(?=\d{3}\b)", "", said)):
            yield Profile(most_output=int(ceiling[1]) - bool(ceiling[2]))
    elif not named and reasoning is not None:
        is_named = re.search(r"reasoning|thinking|effort|budget", said) or f"'{reasoning}'" in said
        is_refused = refusing or re.search(rf"invalid|must|mandatory|out of range|{_CHOICES}", said)
        if is_named and is_refused:
            yield from _about_reasoning(said, reasoning)


def _about_reasoning(said: str, sent: str | int) -> Iterator[Profile]:
    if sent in (0, "none"):
        yield Profile(efforts=frozenset(EFFORTS[1:]))
    elif isinstance(sent, int):
        if bounds := re.search(_BUDGET_RANGE, said):
            yield Profile(least_budget=int(bounds[1]), most_budget=int(bounds[2]))
        elif "max_tokens" not in said:
            yield facts("no_budget")
    elif sent in EFFORTS:  # Any other word may be a slip, which the user should hear about.
        choices = re.search(_CHOICES, said)
        taken = {word for word in EFFORTS if choices and re.search(rf"\b{word}\b", choices[1])}
        if not taken and re.search(rf"\b{sent}\b", said):
            taken = set(EFFORTS)
        yield Profile(efforts=frozenset(taken - {sent} | {"none"}))


def plain_words(refusal: ServerError) -> str:
    """An error's words in lower case, without its JSON and without any echo of the request."""
    try:
        error = decode(refusal.said)
        return f"{_words(error.pop('message', None))}. {_words(error)}".lower()
    except (ValueError, AttributeError, TypeError, RecursionError):
        return refusal.said.lower()


def _words(value: Any) -> str:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "input"]
    if isinstance(value, list):
        return " ".join(map(_words, value))
    return "" if value is None else " ".join(str(value).split())
