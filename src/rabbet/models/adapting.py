"""Fitting each request to what its model takes, and learning that from the server's refusals.

A request is written from a `Profile`. After a refusal it is written again with one more lesson in
the profile. Only when it succeeds are its lessons kept for other requests, so an unrelated error
teaches nothing, and callers that are refused at the same moment do not disturb each other.
"""

from __future__ import annotations

import re

from msgspec.structs import replace

from rabbet.models.codec import encode
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError, one_line
from rabbet.models.messages import AssistantMessage, UserMessage
from rabbet.models.model import ModelError, Reply, Request, Settings
from rabbet.models.pieces import Pieces
from rabbet.models.profiles import Profile
from rabbet.models.wires import Reader, Wire, wire_for
from rabbet.models.wires.arguments import OfferedTool, translated
from rabbet.models.wires.lessons import lessons_in
from rabbet.models.wires.reader import MALFORMED, Json
from rabbet.models.wires.settings import effort, fitted, reasons
from rabbet.models.wires.wire import merged, warn_once

MOST_LESSONS = 12
"""The most times that one request is written again."""

_SETTINGS = ("temperature", "top_p", "stop", "max_tokens", "reasoning")
_NOTHING = Profile()
_AZURE_DEPLOYMENT = re.compile(r"(.*/openai)/deployments/([^/]+)")


class Adapter:
    """Keeps what has been learnt about one model at one endpoint."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.endpoint = endpoint
        self._model = model
        self._routes: dict[tuple[Profile, bool], tuple[Wire, str]] = {}
        self._learnt: dict[bool | None, Profile] = {}
        """By whether reasoning is on, off or unset, since much is refused only while it is on."""

    def draft(self, request: Request) -> Draft:
        if own := self.endpoint.provider.settings:
            request = replace(request, settings=_overridden(request.settings, own))
        return Draft(self, request, self._learnt.get(_mode(request), _NOTHING))

    def remember(self, request: Request, profile: Profile) -> None:
        mode = _mode(request)
        self._learnt[mode] = self._learnt.get(mode, profile) | profile

    def route(self, profile: Profile, has_tools: bool) -> tuple[Wire, str]:
        """The wire that writes requests by these lessons, and the URL that they go to."""
        if (key := (profile, has_tools)) not in self._routes:
            quirks = profile.quirks
            if "responses_only" in quirks or (has_tools and "responses_for_tools" in quirks):
                wire, url = self._responses()
            else:
                wire = wire_for(self.endpoint, self._model)
                url = self.endpoint.url(wire.path)
            wire.profile |= profile
            self._routes[key] = wire, url
        return self._routes[key]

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
    """One way to write a request. `refusals` are those that led to it."""

    __slots__ = ("_adapter", "_asked", "_profile", "_refusals", "_tools", "request", "url", "wire")

    def __init__(
        self, adapter: Adapter, asked: Request, profile: Profile, refusals: tuple[str, ...] = ()
    ) -> None:
        self._adapter, self._asked, self._profile = adapter, asked, profile
        self._refusals = refusals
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
            instructions, messages, specs, asked.must_call, settings, asked.partial
        )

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
        for lesson in lessons_in(refusal, self.wire.lessons, self.request):
            refusals = (*self._refusals, one_line(refusal))
            draft = Draft(self._adapter, self._asked, self._profile | lesson, refusals)
            try:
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

    def succeeded(self, reply: Reply) -> Reply:
        """Keep this draft's lessons, warn of its changes, and put the reply in the tools' terms."""
        has_warned = self.request.settings is not self._asked.settings and self._warn_of_settings()
        if self._refusals:
            self._adapter.remember(self._asked, self._profile)
            if not has_warned:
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


def _mode(request: Request) -> bool | None:
    reasoning = request.settings.reasoning
    return None if reasoning is None else reasons(reasoning)


def _overridden(settings: Settings, own: Settings) -> Settings:
    """An agent's settings, with those that a model has of its own in their place."""
    given = {name: value for name in _SETTINGS if (value := getattr(own, name)) not in (None, ())}
    extra = merged(settings.extra, own.extra)
    return replace(settings, **given, cache=settings.cache and own.cache, extra=extra)
