"""The whole form that starts a program: its input, its tags and an agent's attachments."""

import re
import secrets
from typing import Any

from rabbet.agent.agent import Agent
from rabbet.agent.inputs import user_message
from rabbet.dashboard.playground.controls import ABSENT, Control, build, place_problems, read
from rabbet.dashboard.playground.input_types import input_field
from rabbet.dashboard.playground.launching import Listed, Start
from rabbet.dashboard.playground.posted import Posted
from rabbet.durable.options import checked_tags
from rabbet.flow.faults import FlowFaults
from rabbet.models import Media
from rabbet.runtime import Flow, Workflow
from rabbet.runtime.files import MAX_FILE_BYTES
from rabbet.runtime.flow_input import read_input
from rabbet.runtime.workflows.definition import NO_INPUT
from rabbet.tools.media import shown_type
from rabbet.values import describe
from rabbet.values.types import STRING, Field

CHAT_PREFIX = "playground-"
"""Begins the id of a chat that was started here. No other, such as a customer's, takes messages."""


class StartForm:
    """Raises `Refused` or `FlowFaults` for a program that cannot be started as it stands."""

    def __init__(self, listed: Listed, posted: Posted) -> None:
        self.listed, self.program, self._posted = listed, listed.load(), posted
        texts, label = posted.texts, "Message" if listed.kind == "agent" else "Input"
        if isinstance(self.program, Workflow) and len(self.program.function.hints) == 1:
            [label] = self.program.function.hints
        self.input = build("input", label, input_field(self.program), texts)
        self.tags = build("tags", "Tags", Field(STRING, optional=True), texts)
        self.media_error = self.error = ""
        self.conversation = texts.get("conversation", "")
        self.ticket = texts.get("ticket") or secrets.token_hex(8)
        """Tells this showing of the form from any other."""

    def read(self) -> Start | None:
        """What to start, or None if some control now has an error."""
        value = read(self.input, self._posted)
        if not _has_error(self.input):
            self._check(NO_INPUT if value is ABSENT else value)
        tags, media, conversation = self._tags(), self._media(), None
        if isinstance(self.program, Agent):
            conversation = self.conversation or CHAT_PREFIX + self.ticket
            if not re.fullmatch(f"{CHAT_PREFIX}[0-9a-f]{{16}}", conversation):
                self.error = "Only a chat that was begun in the playground takes messages here."
        if self.error or self.media_error or self.tags.error or _has_error(self.input):
            return None
        return Start(() if value is ABSENT else (value,), tags, conversation, media)

    def _check(self, value: Any) -> None:
        """The program's own check, which runs its classes' validators."""
        program = self.program
        try:
            if isinstance(program, Flow):
                read_input(program.checked, value)
            elif isinstance(program, Workflow):
                program.input_from((value,), {})
            else:
                user_message(value, {})
        except FlowFaults as faults:
            preface = f"the input does not fit `{describe(self.input.field.type)}`: "
            place_problems(self.input, faults.faults[0].message.removeprefix(preface))
        except (TypeError, ValueError) as error:
            named = re.fullmatch(r"the argument `(\w+)` of .*?: (.*)", str(error), re.DOTALL)
            is_one = isinstance(program, Workflow) and len(program.function.hints) == 1
            arguments = [self.input] if is_one else self.input.children
            argument = next((each for each in arguments if named and each.label == named[1]), None)
            place_problems(argument or self.input, named[2] if named and argument else str(error))

    def _tags(self) -> dict[str, str]:
        pairs = [line.partition("=") for line in self.tags.text.splitlines() if line.strip()]
        try:
            if not all(sign for _, sign, _ in pairs):
                raise ValueError("Write one tag a line, as in user=u1.")
            return checked_tags({name.strip(): value.strip() for name, _, value in pairs})
        except ValueError as error:
            self.tags.error = str(error)
            return {}

    def _media(self) -> tuple[Media, ...]:
        found = []
        for file in self._posted.files.get("media", ()) if self.listed.kind == "agent" else ():
            if not (kind := shown_type(file.data)):
                self.media_error = f"{file.name:.200} is no PNG, JPEG, GIF, WebP or PDF."
            elif len(file.data) > MAX_FILE_BYTES:
                self.media_error = f"{file.name:.200} is over {MAX_FILE_BYTES >> 20} MB."
            else:
                found.append(Media(kind, file.data, file.name))
        return tuple(found)


def _has_error(control: Control) -> bool:
    return any(each.error for each in control.walk())
