"""Encoding values as the JSON text that the tables hold, and decoding them."""

import json
from typing import Any, TypeVar

import msgspec

from rabbet.durable.journal import Entry, Fact
from rabbet.errors import StoreError
from rabbet.store.facts import AnyFact
from rabbet.values.files import replace_files

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode
_decode_fact = msgspec.json.Decoder(AnyFact).decode


def to_json(value: Any) -> str:
    try:
        return _encode(value).decode()
    except UnicodeEncodeError:
        # Half a surrogate pair, as in a file name that is not UTF-8, must not fail the run.
        return plain(json.dumps(msgspec.to_builtins(value), ensure_ascii=False))
    except (TypeError, RecursionError) as error:
        raise StoreError(f"only JSON values can be stored: {error}") from error


def from_json(text: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise _damaged(error) from error


def to_entries(rows: list[Any]) -> list[Entry]:
    try:
        return [Entry(seq, time, _decode_fact(body)) for seq, time, body in rows]
    except msgspec.DecodeError as error:
        raise _damaged(error) from error


def tag_of(fact: Fact | type[Fact]) -> str:
    return str(fact.__struct_config__.tag)


def plain(text: str) -> str:
    """`text` as both databases take it outside JSON: no NUL, and no half of a surrogate pair."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def preview(value: Any, length: int) -> str:
    """The start of a value, on one line, with each file as its name."""
    value = replace_files(value, lambda file, _: file["name"])
    text = value if isinstance(value, str) else "" if value is None else to_json(value)
    line = " ".join(plain(text[: length * 4]).split())
    return line if len(line) <= length else line[: length - 1] + "…"


def _damaged(error: Exception) -> StoreError:
    return StoreError(
        f"a record in the store cannot be read ({error}); "
        "upgrade Rabbet if a newer one wrote it, or else restore the store from a backup"
    )
