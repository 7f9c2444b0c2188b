"""A flow's files: reading them in, keeping them with the run, and handing them to tools."""

import binascii
import hashlib
import json
import re
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from rabbet.durable.journal import Journal
from rabbet.models import Media
from rabbet.tools.media import shown_type
from rabbet.values.files import SENT_FILE, files_in, is_path, replace_files
from rabbet.values.types import FILE_KEY
from rabbet.values.validation import validate
from rabbet.values.wording import ValuePath, quoted

MAX_FILE_BYTES = 20 * 2**20
MAX_TOTAL_BYTES = 200 * 2**20
_LONGEST_NAME = 200
_UNKNOWN = "application/octet-stream"
_MEDIA_TYPE = re.compile(r"[a-z0-9.+-]{1,80}/[a-z0-9.+-]{1,120}")


class Intake:
    """Collects the files of one input, or of one tool's result."""

    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        """By their SHA-256."""
        self.paths: dict[str, str] = {}
        """Where those that were given by path are, by their `position`."""
        self.is_too_large = False

    def take(self, given: Any, at: ValuePath) -> dict[str, Any]:
        """The value of a file that is given by its path or its content. Raises `ValueError`."""
        if is_path(given):
            path = Path(given).absolute()
            name, media_type, data = path.name, "", _read(path)
            self.paths[position(at)] = str(path)
        else:
            name, media_type, data = _decoded(validate(given, SENT_FILE))
        if len(data) > MAX_FILE_BYTES:
            self.is_too_large = True
            raise ValueError(f"{name or 'the file':.200} is over 20 MB; split it or shrink it")
        digest = hashlib.sha256(data).hexdigest()
        if digest not in self.contents:
            if len(data) + sum(map(len, self.contents.values())) > MAX_TOTAL_BYTES:
                self.is_too_large = True
                raise ValueError("the files are over 200 MB together; use several runs")
            self.contents[digest] = data
        media_type = _media_type(name, media_type, data)
        name = _plain_name(name, media_type)
        return {FILE_KEY: digest, "name": name, "media_type": media_type, "size": len(data)}


def position(at: ValuePath) -> str:
    return json.dumps(at)


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():  # Reading a pipe or a device might never end.
            why = "is not a file" if path.exists() else "does not exist"
            raise ValueError(f"{path!s:.300} {why}; give the path of a file")
        with path.open("rb") as opened:
            return opened.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"{quoted(path.name)} cannot be read: {error.strerror}") from None


def _decoded(given: str | dict[str, str]) -> tuple[str, str, bytes]:
    """The name, the media type and the content of a file that is given by its content."""
    fields = {"data": given} if isinstance(given, str) else given
    name, media_type, data = fields.get("name", ""), fields.get("media_type", ""), fields["data"]
    if data.startswith("data:"):
        header, comma, data = data.partition(",")
        if not comma:
            raise ValueError("the data: URL has no comma before its content")
        own_type, *parameters = header.removeprefix("data:").lower().split(";")
        media_type = media_type or own_type
        if "base64" not in parameters:
            return name, media_type, unquote_to_bytes(data)
    try:
        return name, media_type, b64decode("".join(data.split()), validate=True)
    except (binascii.Error, ValueError):
        raise ValueError("the file's data is not valid base64") from None


def _media_type(name: str, claimed: str, data: bytes) -> str:
    """The bytes come first, since a provider refuses an image that is mislabelled."""
    from mimetypes import guess_type

    claimed = claimed.partition(";")[0].strip().lower()
    claimed = "" if claimed == _UNKNOWN else claimed
    if known := shown_type(data) or (_MEDIA_TYPE.fullmatch(claimed) and claimed):
        return known
    guessed = guess_type(f"_{Path(name).suffix}")[0]
    return guessed or (_UNKNOWN if text_of(data) is None else "text/plain")


def _plain_name(name: str, media_type: str) -> str:
    """A name that is safe in any folder, since a tool gets a copy under it."""
    from mimetypes import guess_extension

    last = "".join(filter(str.isprintable, re.split(r"[/\\]", name)[-1]))
    last = last.encode()[-_LONGEST_NAME:].decode(errors="ignore")
    return last if last.strip(". ") else f"file{guess_extension(media_type) or ''}"


def text_of(data: bytes) -> str | None:
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


class RunFiles:
    """The files that one run has in its store."""

    def __init__(self, journal: Journal, run: str) -> None:
        self._journal = journal
        self._run = run

    async def keep(self, contents: dict[str, bytes]) -> None:
        for digest, data in contents.items():
            await self._journal.keep_file(self._run, digest, data)

    async def find(self, digest: str) -> bytes | None:
        return await self._journal.read_file(self._run, digest)

    async def copy_from(self, run: str, value: Any) -> None:
        """Keep the files of a value that another run made."""
        await self.keep(await RunFiles(self._journal, run).contents(value))

    async def contents(self, value: Any) -> dict[str, bytes]:
        """The content of each file in a value that this run has, by its SHA-256."""
        digests = {file[FILE_KEY] for file in files_in(value)}
        return {each: data for each in digests if (data := await self.find(each)) is not None}

    @asynccontextmanager
    async def on_disk(self, value: Any) -> AsyncIterator[Any]:
        """The value with each file as the path of a copy, which lasts as long as the block."""
        if not (contents := await self.contents(value)):
            yield value
            return
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(prefix="rabbet-", ignore_cleanup_errors=True) as folder:
            numbers = count(1)

            def copied(file: dict[str, Any], _: ValuePath) -> Any:
                if file[FILE_KEY] not in contents:
                    return file
                name = _plain_name(file["name"], file["media_type"])
                path = Path(folder, str(next(numbers)), name)
                path.parent.mkdir()
                path.write_bytes(contents[file[FILE_KEY]])
                return str(path)

            yield replace_files(value, copied)

    async def given_again(self, input: Any, paths: dict[str, str]) -> Any:
        """An input for a rerun: each file by its path if it is still there, and else as it was."""
        contents = await self.contents(input)

        def again(file: dict[str, Any], at: ValuePath) -> Any:
            if (path := paths.get(position(at))) and Path(path).is_file():
                return path
            data = contents.get(file[FILE_KEY])
            return file if data is None else Media(file["media_type"], data, file["name"])

        return replace_files(input, again)
