"""Showing an agent the files that its node reads, while the run keeps each image or PDF once."""

import hashlib
import json
import re
from collections.abc import Iterable
from mimetypes import guess_type

from msgspec.structs import replace

from rabbet.agent.facts import Prompted
from rabbet.durable.journal import Fact
from rabbet.models import Media, UserMessage
from rabbet.runtime.files import RunFiles, text_of
from rabbet.tools.media import lift_media, shown_type

_STRING = r'"(?:[^"\\\n]|\\.){0,1200}"'
_FILE = re.compile(
    rf'\{{\s*"\$file": "(?P<digest>[0-9a-f]{{64}})",\s*"name": (?P<name>{_STRING}),'
    rf'\s*"media_type": {_STRING},\s*"size": \d+\s*\}}'
)
"""A file's value, as a prompt has it."""
_BLOCK = re.compile(r"^(`{3,})json\n([\[{].*(?:\n[ \]}].*)*+)\n\1$", re.MULTILINE)


class Unreadable(ValueError):
    """A file is of a kind that no model can be shown."""


async def opening_message(prompt: str, files: RunFiles) -> UserMessage:
    """A prompt with its images and PDFs attached, and its text files written out."""
    prompt, lifted = lift_media(prompt)
    digests = {found["digest"] for found in _FILE.finditer(prompt)}
    contents = {each: data for each in digests if (data := await files.find(each)) is not None}
    attached, texts = list(lifted), list[str]()

    def note(found: re.Match[str]) -> str:
        if (data := contents.get(found["digest"])) is None:
            return found[0]
        name = json.loads(found["name"])
        if media_type := shown_type(data):
            if (media := Media(media_type, data, name)) not in attached:
                attached.append(media)
            return f"[attachment {attached.index(media) + 1}: {name}]"
        if (text := text_of(data)) is None:
            is_text = b"\0" not in data and (guess_type(name)[0] or "").startswith("text/")
            cure = "convert it first, with a tool that takes a `Path`"
            raise Unreadable(
                f"an agent cannot read {name}, which is not PNG, JPEG, GIF, WebP, PDF or text in "
                f"UTF-8: {'save it as UTF-8' if is_text else cure}"
            )
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        texts.append(f"{fence}\n{text}\n{fence}")
        return f"[file: {name}]"

    def block(found: re.Match[str]) -> str:
        """A text file comes after the value that holds it, where it needs no escapes."""
        texts.clear()
        if whole := _FILE.fullmatch(found[2]):
            return "\n\n".join([note(whole), *texts])
        after: list[str] = []

        def inside(file: re.Match[str]) -> str:
            noted = note(file)
            if texts:
                after.append(f"{noted}\n\n{texts.pop()}")
            return noted if noted == file[0] else json.dumps(noted, ensure_ascii=False)

        return "\n\n".join([_FILE.sub(inside, found[0]), *after])

    return UserMessage(_BLOCK.sub(block, prompt) if contents else prompt, tuple(attached))


def without_contents(opening: Prompted, prompt: str) -> Prompted:
    """The fact as it is journalled, with the run's own files named and not copied."""
    known = {found["digest"] for found in _FILE.finditer(prompt)}
    if not known:
        return opening
    media, files = list(opening.message.media), {}
    for index, each in enumerate(media):
        if (digest := hashlib.sha256(each.data).hexdigest()) in known:
            media[index], files[index] = replace(each, data=b""), digest
    return replace(opening, message=replace(opening.message, media=tuple(media)), files=files)


async def with_contents(facts: Iterable[Fact], files: RunFiles) -> list[Fact]:
    """Undo `without_contents`."""
    whole = []
    for fact in facts:
        if isinstance(fact, Prompted) and fact.files:
            media = list(fact.message.media)
            for index, digest in fact.files.items():
                media[index] = replace(media[index], data=await files.find(digest) or b"")
            fact = replace(fact, message=replace(fact.message, media=tuple(media)))
        whole.append(fact)
    return whole
