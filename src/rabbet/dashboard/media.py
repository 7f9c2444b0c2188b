"""The images and files in a run, in forms that a browser cannot run.

A type that a user or a tool gave is never believed. A picture is known by its first bytes, and
anything else, an SVG included, can only be downloaded.
"""

import hashlib
import re
from base64 import b64encode
from mimetypes import guess_extension

from msgspec import Struct

from rabbet.dashboard.links import link, run_path
from rabbet.models.messages import Media

OPAQUE = "application/octet-stream"
_PICTURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


class Attachment(Struct, frozen=True):
    url: str
    name: str
    is_picture: bool


def safe_type(media: Media) -> str:
    return next((kind for kind, start in _PICTURES.items() if re.match(start, media.data)), OPAQUE)


def digest(media: Media) -> str:
    return hashlib.sha256(media.data).hexdigest()[:32]


def file_name(media: Media) -> str:
    name = media.name or f"file{guess_extension(media.media_type) or ''}"
    return re.sub(r"[^\w. -]", "_", name[-100:])


def served(run: str, turn: str, media: Media) -> Attachment:
    """With the URL at which the dashboard serves it. `turn` is the key of the turn that has it."""
    url = link(f"{run_path(run)}/media/{digest(media)}", turn=turn)
    return Attachment(url, file_name(media), safe_type(media) != OPAQUE)


def embedded(run: str, turn: str, media: Media) -> Attachment:
    """With a URL that holds all of it."""
    url = f"data:{safe_type(media)};base64,{b64encode(media.data).decode()}"
    return Attachment(url, file_name(media), safe_type(media) != OPAQUE)
