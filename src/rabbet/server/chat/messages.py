"""A user's new message, with the files that come inside the request, as a program's input."""

import base64
import binascii
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_to_bytes

from starlette.exceptions import HTTPException

from rabbet.agent import Agent
from rabbet.flow.faults import FlowFaults
from rabbet.models import Media, UserMessage
from rabbet.runtime.flow import Flow
from rabbet.runtime.loading import Program, input_from_text
from rabbet.server.chat.file_input import input_with_files, takes_files
from rabbet.values.display import as_text


class Draft:
    """Collects the parts of one message to a program."""

    def __init__(self, program: Program) -> None:
        self._keeps_files = takes_files(program)
        self._texts: list[str] = []
        self._media: list[Media] = []

    def add_text(self, text: str) -> None:
        self._texts.append(text)

    def add_url(self, url: str, name: str | None = None, media_type: str | None = None) -> None:
        """The server fetches nothing, so that a request cannot make it read a file or a host."""
        header, comma, data = url.partition(",")
        if not (comma and header.lower().startswith("data:")):
            raise HTTPException(422, "send an attachment itself, as a data: URL, and no link to it")
        own_type, *parameters = header[len("data:") :].lower().split(";")
        if "base64" in parameters:
            self.add_base64(data, media_type or own_type, name)
        else:
            self._add_file(unquote_to_bytes(data), media_type or own_type, name)

    def add_base64(self, data: str, media_type: str, name: str | None = None) -> None:
        try:
            content = base64.b64decode("".join(data.split()), validate=True)
        except (binascii.Error, ValueError):
            raise HTTPException(422, "an attachment is not valid base64") from None
        self._add_file(content, media_type, name)

    def _add_file(self, content: bytes, media_type: str, name: str | None) -> None:
        media_type, label = media_type.partition(";")[0].strip().lower(), name or "an attachment"
        is_image = media_type.startswith("image/") and media_type != "image/svg+xml"
        if is_image or media_type == "application/pdf" or self._keeps_files:
            if not content:
                raise HTTPException(422, f"{label:.80} is empty")
            known = media_type if "/" in media_type else "application/octet-stream"
            self._media.append(Media(known, content, name or ""))
            return
        # Browsers give many text files no type, or a wrong one, so the content decides.
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := content.decode("utf-8-sig")):
                self._texts.append(f"<attachment name={label!r}>\n{text}\n</attachment>")
                return
        raise HTTPException(415, f"{label:.80} is not an image, a PDF or text in UTF-8")

    @property
    def message(self) -> UserMessage:
        return UserMessage("\n\n".join(self._texts), tuple(self._media))


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{base64.b64encode(media.data).decode()}"


def message_in(launched: Any) -> UserMessage:
    return UserMessage(as_text(launched.input), launched.agent.media if launched.agent else ())


def input_of(program: Program, message: UserMessage) -> tuple[Any, dict[str, Any]]:
    """A message as a program's input, and the options that carry its files."""
    if not (message.text.strip() or message.media):
        raise HTTPException(422, "the message is empty")
    if isinstance(program, Agent):
        return message.text, {"media": message.media}
    if message.media and not takes_files(program):
        raise HTTPException(422, f"{program.name} takes no images or PDFs")
    try:
        if message.media and isinstance(program, Flow):
            return input_with_files(program, message), {}
        return input_from_text(program, message.text), {}
    except FlowFaults as faults:
        raise HTTPException(422, faults.faults[0].message) from None
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
