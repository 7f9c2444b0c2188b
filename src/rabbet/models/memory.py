"""Keeping what a model's refusals taught, and choosing the lessons that hold for a new request.

A lesson that is applied too narrowly costs one more refusal. One that is applied too widely changes
a valid request in silence. So each is kept only for the requests that its refusal speaks for.
"""

from __future__ import annotations

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.models.codec import encode
from rabbet.models.model import Request, Settings
from rabbet.models.pace import tokens_in
from rabbet.models.profiles import UNLIMITED, Profile
from rabbet.models.wires.settings import reasons

_MOST_KEPT = 256
_ALIKE = 16
"""Prompts that differ by no more tokens than this count as equally long."""

_SAMPLING = ("temperature", "top_p", "stop")
_ABOUT_A_VALUE = re.compile(
    r"\b(values?|only(?! one)|must|should|when|if|unless|default|zero|greedy|empty|blank)\b"
    r"|whitespace|invalid(?!.(request|argument|param))|(?<![\w.-])(?![45]\d\d\b)-?\d"
)
_NAME = r"(temperature|top.?p|stop(.?sequences?)?)\W{0,2}"
_ABOUT_THE_SETTING = re.compile(
    rf"(^|[.:] |\b(the|parameters?|setting) )\W?{_NAME}( parameters?| settings?)? "
    r"(is|are|and|extra|cannot)\b"
    rf"|\b(parameters?|fields?|name|property|arguments?|supplied|support):? "
    rf"\W{{0,2}}{_NAME}(?! ?\w)"
    rf"|\bsupport (the )?\W?{_NAME} parameter"
)
"""The name stands alone, and not as in "newline stop sequences" or "temperature above one"."""

_ABOUT_TOOLS = re.compile(r"(\b|_)(tools?|functions?)(\b|_)")
_ABOUT_A_FILE = re.compile(r"too (large|big|many|small)|exceed|corrupt|decod|\bsize\b|\bformat\b")


class Lesson(Struct, frozen=True):
    """What a refusal taught, and the requests for which that holds."""

    profile: Profile
    is_reasoning: bool | None
    """Whether reasoning was on, off or unset, since much is refused only while it is on."""
    given: tuple[str, ...] = ()
    """The settings that a request must have, whatever their values."""
    values: tuple[tuple[str, Any], ...] = ()
    """The settings that it must have with just these values."""
    least_prompt: int = 0
    """The tokens that its prompt must have."""
    needs_tools: bool = False
    """Whether it must offer tools."""

    def suits(self, request: Request) -> bool:
        settings = request.settings
        return (
            self.is_reasoning == _is_reasoning(settings)
            and bool(request.tools or not self.needs_tools)
            and all(_has(settings, name) for name in self.given)
            and all(getattr(settings, name) == value for name, value in self.values)
        )


def lesson_of(profile: Profile, said: str, asked: Request, sent: Settings) -> Lesson | None:
    """How far a refusal in these words reaches. None if it speaks for this request alone."""
    needs_tools = bool(asked.tools and _ABOUT_TOOLS.search(said))
    lesson = Lesson(profile, _is_reasoning(asked.settings), needs_tools=needs_tools)
    if any(name.lower() in said for name in asked.settings.extra or ()):
        lesson = _for_values(lesson, asked.settings, "extra")
    if profile.most_output < UNLIMITED:  # It may be only what the prompt left of the window.
        return replace(lesson, least_prompt=_length(asked))
    if profile.quirks & {"no_images", "no_pdfs"}:
        return None if _ABOUT_A_FILE.search(said) else lesson
    if profile.quirks & {"no_temperature", "no_top_p", "no_stop"}:
        names_a_value = _ABOUT_A_VALUE.search(said) or any(_is_quoted(s, said) for s in sent.stop)
        if names_a_value or not _ABOUT_THE_SETTING.search(said):
            return _for_values(lesson, asked.settings, *_SAMPLING, "reasoning")
        return replace(lesson, given=tuple(name for name in _SAMPLING if _has(sent, name)))
    rules_out_the_rest = "no_budget" in profile.quirks or profile.efforts <= {"none"}
    if rules_out_the_rest and _ABOUT_A_VALUE.search(said):
        return _for_values(lesson, asked.settings, "reasoning")
    return lesson


class Memory:
    """One model's lessons. Threads share it with no lock, since a lost lesson is learnt again."""

    def __init__(self) -> None:
        self.lessons: tuple[Lesson, ...] = ()

    def keep(self, lesson: Lesson) -> None:
        if any(_shows_a_fixed_ceiling(lesson, other) for other in self.lessons):
            lesson = replace(lesson, least_prompt=0)
        if lesson not in self.lessons:
            self.lessons = (*self.lessons, lesson)[-_MOST_KEPT:]

    def recall(self, request: Request, profile: Profile) -> Profile:
        """The profile, with every lesson that holds for this request."""
        length = 0
        for lesson in self.lessons:
            if not lesson.suits(request):
                continue
            if lesson.least_prompt > _ALIKE:
                length = length or _length(request)
            if length + _ALIKE >= lesson.least_prompt:
                profile |= lesson.profile
        return profile


def _shows_a_fixed_ceiling(one: Lesson, other: Lesson) -> bool:
    """A round ceiling that two unlike prompts were given is the model's own."""
    ceiling = one.profile.most_output
    is_round = ceiling % 1000 == 0 or ceiling % 1024 in (0, 1023)
    are_unlike = abs(one.least_prompt - other.least_prompt) > _ALIKE
    return ceiling == other.profile.most_output and is_round and are_unlike


def _for_values(lesson: Lesson, settings: Settings, *names: str) -> Lesson:
    values = tuple((name, getattr(settings, name)) for name in names)
    return replace(lesson, values=lesson.values + values)


def _is_quoted(text: str, said: str) -> bool:
    return any(f"{mark}{text.lower()}{mark}" in said for mark in "'\"`")


def _has(settings: Settings, name: str) -> bool:
    return getattr(settings, name) not in (None, ())


def _is_reasoning(settings: Settings) -> bool | None:
    return None if settings.reasoning is None else reasons(settings.reasoning)


def _length(request: Request) -> int:
    return tokens_in(encode((request.instructions, request.messages, request.tools)))
