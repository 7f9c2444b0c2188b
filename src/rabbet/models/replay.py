"""Recording models' replies in a file, and replaying them later with no server and no key.

Replies are grouped by *take*, which is one labelled execution, such as one repeat of one eval case.
Two takes never share a reply, even to the same request, so independent samples stay independent.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from rabbet.models.codec import encode
from rabbet.models.model import (
    Delta,
    Model,
    ModelError,
    Reply,
    Request,
    Reset,
    Text,
    Usage,
    name_of,
)
from rabbet.models.own_settings import settings_digest
from rabbet.models.pieces import Pieces
from rabbet.models.resolve import model_override

Embedded = tuple[list[list[float]], Usage]
Embedder = Callable[[str, Sequence[str]], Awaitable[Embedded]]


class Entry(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """One line of the file: a request's digest, and its reply, embeddings or error."""

    take: tuple[str, ...]
    request: str
    resets: list[Reset] = []
    reply: Reply | None = None
    embedded: Embedded | None = None
    error: str = ""


class Cassette:
    """A JSON Lines file of recorded replies.

    Recording replaces the takes that are run again, and keeps the others.
    """

    def __init__(self, path: str | Path, *, recording: bool) -> None:
        self.path = Path(path)
        self.recording = recording
        self._takes: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        if recording and not self.path.exists():
            return
        try:
            text = self.path.read_text(encoding="utf-8-sig")
            for entry in msgspec.json.Decoder(Entry).decode_lines(text):
                self._takes[entry.take].append(entry)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not a recording of replies: {error}") from None

    @contextmanager
    def take(self, *label: str) -> Iterator[Take]:
        """While this is open, every model that an agent or a flow uses is recorded or replayed."""
        take = Take(self, label, [] if self.recording else self._takes.get(label, []))
        token = model_override.set(take)
        try:
            yield take
        finally:
            model_override.reset(token)
        if take.recorded:
            self._takes[label] = take.recorded

    def save(self) -> None:
        entries = [entry for label in sorted(self._takes) for entry in self._takes[label]]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        temporary = self.path.with_name(f".{self.path.name}.new")
        temporary.write_bytes(b"".join(encode(entry) + b"\n" for entry in entries))
        temporary.replace(self.path)


class Take:
    """The requests and replies of one take. Calling it wraps a model to record or replay them."""

    def __init__(self, cassette: Cassette, label: tuple[str, ...], entries: list[Entry]) -> None:
        self.recorded: list[Entry] = []
        self.missed: str | None = None
        """The error of a request that had no recording. It is kept here as a flow may catch it."""
        self._cassette = cassette
        self._label = label
        self._unused: dict[str, deque[Entry]] = defaultdict(deque)
        for entry in entries:
            self._unused[entry.request].append(entry)

    def __call__(self, model: str | Model, real: Callable[[], Model]) -> Model:
        settings = settings_digest(model)
        if self._cassette.recording:
            return RecordingModel(real(), self, settings)
        return ReplayModel(name_of(model), self, settings)

    def entry(self, model: str, request: object, settings: str = "") -> Entry:
        if isinstance(request, Request):  # How a reply is streamed does not change what it is.
            request = msgspec.structs.asdict(request)
            del request["partial"]
            if request["web_search"] is None:  # Recordings older than this field still match.
                del request["web_search"]
        # Skills and tools name files by absolute paths, which differ between checkouts.
        asked = encode((model, request)).replace(bytes(Path.cwd()) + b"/", b"./")
        return Entry(self._label, hashlib.sha256(asked + settings.encode()).hexdigest()[:24])

    def next_recorded(self, model: str, request: object, settings: str = "") -> Entry:
        if left := self._unused[self.entry(model, request, settings).request]:
            return left.popleft()
        self.missed = (
            f"a request to {model} is not recorded in {self._cassette.path}: the case is new, or "
            "a prompt, a setting, a tool or its result has changed; record it again"
        )
        raise ModelError(self.missed)

    async def embed(self, embed: Embedder, model: str, texts: Sequence[str]) -> Embedded:
        if self._cassette.recording:
            entry = self.entry(model, texts)
            entry.embedded = await embed(model, texts)
            self.recorded += [entry] if texts else []
            return entry.embedded
        return (texts and self.next_recorded(model, texts).embedded) or ([], Usage("", model))


class RecordingModel:
    """Passes each request to a real model, and adds the outcome to a take."""

    def __init__(self, model: Model, take: Take, settings: str) -> None:
        self.name = model.name
        self._model = model
        self._settings = settings
        self._take = take

    async def prepare(self) -> None:
        if prepare := getattr(self._model, "prepare", None):
            await prepare()

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        entry = self._take.entry(self.name, request, self._settings)
        try:
            async with aclosing(self._model.stream(request)) as deltas:
                async for delta in deltas:
                    if isinstance(delta, Reset):
                        entry.resets.append(delta)
                    elif isinstance(delta, Reply):
                        entry.reply = delta
                        self._take.recorded.append(entry)
                    yield delta
        except ModelError as error:
            entry.error = str(error)
            self._take.recorded.append(entry)
            raise


class ReplayModel:
    """Answers each request from a take's recordings."""

    def __init__(self, name: str, take: Take, settings: str) -> None:
        self.name = name
        self._settings = settings
        self._take = take

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        entry = self._take.next_recorded(self.name, request, self._settings)
        for reset in entry.resets:
            yield reset
        if entry.reply is None:
            raise ModelError(entry.error)
        message = entry.reply.message
        if request.partial:
            for piece in Pieces().rest_of(message, message.text):
                yield piece
        elif message.text:
            yield Text(message.text)
        yield entry.reply


async def replayable(embed: Embedder, model: str, texts: Sequence[str]) -> Embedded:
    """Call `embed`. Inside a take, the call is recorded or replayed as a model's reply is."""
    take = model_override.get()
    return await (
        take.embed(embed, model, texts) if isinstance(take, Take) else embed(model, texts)
    )
