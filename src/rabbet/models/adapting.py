"""Fitting each request to what its model takes, and learning that from the server's refusals.

A request is written from a `Profile`. After a refusal it is written again with one more lesson in
the profile. Only when it is accepted are its lessons kept for other requests, so an unrelated error
teaches nothing, and callers that are refused at the same moment do not disturb each other.
"""

from __future__ import annotations

import re

from msgspec.structs import replace

from rabbet.models.codec import encode
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError, one_line
from rabbet.models.memory import Lesson, Memory, lesson_of
from rabbet.models.messages import AssistantMessage, UserMessage
from rabbet.models.model import ModelError, Reply, Request, Settings
from rabbet.models.pieces import Pieces
from rabbet.models.profiles import Profile
from rabbet.models.wires import Reader, Wire, wire_for
from rabbet.models.wires.arguments import OfferedTool, translated
from rabbet.models.wires.lessons import lessons_in, plain_words
from rabbet.models.wires.reader import MALFORMED, Json
from rabbet.models.wires.settings import effort, fitted
from rabbet.models.wires.wire import merged, warn_once

MOST_LESSONS = 12
"""The most times that one request is written again."""

_SETTINGS = ("temperature", "top_p", "stop", "max_tokens", "reasoning")
_NOTHING = Profile()
_MOST_ROUTES = 256
_AZURE_DEPLOYMENT = re.compile(r"(.*/openai)/deployments/([^/]+)")


class Adapter:
    """Keeps what has been learnt about one model at one endpoint."""

    def __init__(self, endpoint: Endpoint, model: str, own: Settings | None = None) -> None:
        self.endpoint = endpoint
        self._own = own or endpoint.provider.settings
        self._model = model
        self._routes: dict[tuple[Profile, bool], tuple[Wire, str]] = {}
        self.memory = Memory()

    def draft(self, request: Request) -> Draft:
        if own := self._own:
            request = replace(request, settings=_overridden(request.settings, own))
        return Draft(self, request, self.memory.recall(request, _NOTHING))

    def route(self, profile: Profile, has_tools: bool) -> tuple[Wire, str]:
        """The wire that writes requests by these lessons, and the URL that they go to."""
        if (route := self._routes.get((profile, has_tools))) is None:
            if len(self._routes) >= _MOST_ROUTES:  # A ceiling may differ for every prompt.
                self._routes.clear()
            quirks = profile.quirks
            if "responses_only" in quirks or (has_tools and "responses_for_tools" in quirks):
                wire, url = self._responses()
            else:
                wire = wire_for(self.endpoint, self._model)
                url = self.endpoint.url(wire.path)
            wire.profile |= profile
            route = self._routes[profile, has_tools] = wire, url
        return route

    def _responses(self) -> tuple[Wire, str]:
        """The Responses API that stands beside a server's Chat Completions."""
        from rabbet.models.wires.responses import ResponsesWire

        wire = ResponsesWire(self.endpoint, self._model)
        wire.tag += " over Responses"  # Neither API can read the other's reasoning.
        if older := _AZURE_DEPLOYMENT.fullmatch(self.endpoint.address):
            wire.deployment = older[2]
            return wire, f"{older[1]}/v1{wire.path}"
        return wire, self.endpoint.url(wire.path)


class Draft:
    """One way to write a request. `refusals` are those that led to it, and taught the `lessons`."""

    def __init__(
        self,
        adapter: Adapter,
        asked: Request,
        profile: Profile,
        refusals: tuple[str, ...] = (),
        lessons: tuple[Lesson, ...] = (),
    ) -> None:
        self._adapter, self._asked, self._profile = adapter, asked, profile
        self._refusals, self._lessons = refusals, lessons
        self.wire, self.url = adapter.route(profile, bool(asked.tools))
        quirks, instructions, messages = self.wire.quirks, asked.instructions, asked.messages
        offered = [OfferedTool.of(spec, quirks) for spec in asked.tools]
        self._tools = {tool.spec.name: tool for tool in offered if tool.is_translated}
        if self._tools:
            messages = [
                translated(m, self._tools, outwards=True) if isinstance(m, AssistantMessage) else m
                for m in messages
            ]
        if instructions and "no_system_prompt" in quirks:
            instructions, messages = "", [UserMessage(instructions), *messages]
        specs, settings = [tool.spec for tool in offered], fitted(asked.settings, self.wire.profile)
        self.request = Request(
            instructions,
            messages,
            specs,
            asked.must_call,
            settings,
            asked.partial,
            asked.web_search,
        )

    def renewed(self) -> Draft:
        """This draft, with what other requests have learnt while it waited for its turn."""
        profile = self._adapter.memory.recall(self._asked, self._profile)
        if profile == self._profile:
            return self
        return Draft(self._adapter, self._asked, profile, self._refusals, self._lessons)

    def reader(self) -> Reader:
        reader = self.wire.reader(self.request)
        if self.request.partial:  # Arguments in the server's shape can be put back only whole.
            reader.partial = Pieces(held=self._tools)
        return reader

    def body(self) -> Json:
        return self.wire.body(self.request)

    def after(self, refusal: ServerError) -> Draft | None:
        """The draft to try next, or None if the refusal suggests no change to this one."""
        if refusal.trouble in ("overflow", "quota") or len(self._refusals) >= MOST_LESSONS:
            return None
        refusals, said = (*self._refusals, one_line(refusal)), plain_words(refusal)
        for change in lessons_in(refusal, self.wire.lessons, self.request):
            try:
                lesson = lesson_of(change, said, self._asked, self.request.settings)
                lessons = (*self._lessons, lesson) if lesson else self._lessons
                draft = Draft(self._adapter, self._asked, self._profile | change, refusals, lessons)
                if encode(draft.body()) != encode(self.body()):
                    return draft
            except (ModelError, *MALFORMED):
                continue  # Under that lesson the request cannot be written at all.
        return None

    def failed(self, refusal: ServerError) -> ServerError:
        """The last refusal, with the first if that was another, since either may be the cause."""
        if self._refusals and self._refusals[0] != one_line(refusal):
            refusal.args = (f"{refusal} (The request was changed after {self._refusals[0]})",)
        return refusal

    def accepted(self) -> None:
        """Keep this draft's lessons for other requests."""
        for lesson in self._lessons:
            self._adapter.memory.keep(lesson)

    def succeeded(self, reply: Reply) -> Reply:
        """Keep this draft's lessons, warn of its changes, and put the reply in the tools' terms."""
        has_warned = self.request.settings is not self._asked.settings and self._warn_of_settings()
        self.accepted()
        if self._refusals and not has_warned:
            warn_once(self.wire, f"needs its requests written otherwise ({self._refusals[0]})")
        if not self._tools:
            return reply
        return replace(reply, message=translated(reply.message, self._tools, outwards=False))

    def _warn_of_settings(self) -> bool:
        has_warned = False
        for name in _SETTINGS:
            asked, sent = getattr(self._asked.settings, name), getattr(self.request.settings, name)
            is_usual = name == "reasoning" and not self.wire.has_budgets and sent == effort(asked)
            if sent == asked or is_usual:
                continue
            has_warned = True
            if sent in (None, ()):
                warn_once(self.wire, f"takes no `{name}` here, so it is not sent")
            else:
                warn_once(self.wire, f"does not take `{name}` {asked!r}, so {sent!r} is sent")
        return has_warned


def _overridden(settings: Settings, own: Settings) -> Settings:
    """An agent's settings, with those that a model has of its own in their place."""
    given = {name: value for name in _SETTINGS if (value := getattr(own, name)) not in (None, ())}
    extra = merged(settings.extra, own.extra)
    return replace(settings, **given, cache=settings.cache and own.cache, extra=extra)
