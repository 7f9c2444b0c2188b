"""A user's new message, with the files that come inside the request."""

import base64
import binascii
from urllib.parse import unquote_to_bytes

from starlette.exceptions import HTTPException

from rabbet.models import Media, UserMessage

_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")


class Draft:
    """Collects the parts of one message."""

    def __init__(self) -> None:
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
        if media_type.startswith("image/") or media_type == "application/pdf":
            self._media.append(Media(media_type, content, name or ""))
            return
        if not media_type.startswith(_TEXT_TYPES):
            why = f"{label:.80} is {media_type:.80}: attach an image, a PDF or a text file"
            raise HTTPException(415, why)
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise HTTPException(422, f"{label:.80} is not UTF-8 text: save it as UTF-8") from None
        self._texts.append(f"<attachment name={label!r}>\n{text}\n</attachment>")

    @property
    def message(self) -> UserMessage:
        return UserMessage("\n\n".join(self._texts), tuple(self._media))


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{base64.b64encode(media.data).decode()}"
