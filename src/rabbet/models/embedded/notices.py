"""What the worker process tells the process that started it, one JSON line at a time."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

Purpose = Literal["chat", "embedding"]


class Stage(Struct, frozen=True, tag=True):
    title: str
    size: int = 0
    """How many bytes the stage works through, or 0 if it only waits."""


class Advanced(Struct, frozen=True, tag=True):
    size: int


class Listening(Struct, frozen=True, tag=True):
    url: str
    key: str


class Failed(Struct, frozen=True, tag=True):
    reason: str


Notice = Stage | Advanced | Listening | Failed
Notify = Callable[[Notice], None]


class Unusable(Exception):
    """The model cannot be had, for a reason that its user can mend."""
