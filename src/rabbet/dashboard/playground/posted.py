"""Reads a form that may have files in it."""

from collections.abc import AsyncGenerator

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from rabbet.dashboard.forms import read_form
from rabbet.models import Media

LARGEST = 64 * 2**20
_MOST_FIELDS = 5000


class Posted(Struct, frozen=True):
    texts: dict[str, str] = {}
    files: dict[str, list[Media]] = {}


async def read_posted(request: Request) -> Posted:
    if not request.headers.get("Content-Type", "").lower().startswith("multipart/form-data"):
        return Posted(await read_form(request))
    parser = MultiPartParser(
        request.headers, _limited(request), max_fields=_MOST_FIELDS, max_part_size=LARGEST
    )
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError, ClientDisconnect) as error:
        raise HTTPException(400, f"The form cannot be read: {error}") from None
    posted = Posted()
    for name, part in form.multi_items():
        if isinstance(part, str):
            posted.texts[name] = part.replace("\r\n", "\n")  # A browser sends each break as CRLF.
        elif part.filename:
            kind = part.content_type if "/" in (part.content_type or "") else None
            file = Media(kind or "application/octet-stream", await part.read(), part.filename)
            posted.files.setdefault(name, []).append(file)
    await form.close()
    return posted


async def _limited(request: Request) -> AsyncGenerator[bytes, None]:
    size = 0
    async for piece in request.stream():
        if (size := size + len(piece)) > LARGEST:
            raise HTTPException(413, f"A form with its files is at most {LARGEST >> 20} MiB.\n")
        yield piece
