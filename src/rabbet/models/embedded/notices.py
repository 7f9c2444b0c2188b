"""The messages that the worker process sends to its parent, each as one line of JSON."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

Purpose = Literal["chat", "embedding"]


class Stage(Struct, frozen=True, tag=True):
    """A stage of loading, such as a download, has begun."""

    title: str
    size: int = 0
    """How many bytes the stage works through, or 0 if it only waits."""


class BytesDone(Struct, frozen=True, tag=True):
    """The current stage has worked through this many more bytes."""

    size: int


class Listening(Struct, frozen=True, tag=True):
    """The model is loaded, and answers at this address to this API key."""

    url: str
    key: str


class Failed(Struct, frozen=True, tag=True):
    """The model could not be fetched."""

    reason: str


Notice = Stage | BytesDone | Listening | Failed
Notify = Callable[[Notice], None]


class Unusable(Exception):
    """The model cannot be fetched or converted, for a reason that the user can fix."""
