"""The JSON form of messages, for programs that keep or send conversations themselves.

It is the form that the store has. Reading is stricter here, since a person may have written it.
"""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from rabbet.models.codec import decode
from rabbet.models.messages import AssistantMessage, Message

_MESSAGE: Any = Message
_ROLES = ("user", "assistant", "tool")


def messages_to_json(messages: Sequence[Message]) -> str:
    """Write messages as a JSON array, from which `messages_from_json` gives equal ones back.

    Args:
        messages: A list of messages, such as `result.history`.

    Raises:
        TypeError: It is not a list of messages, or one holds a value that the form cannot.
    """
    is_list = isinstance(messages, Sequence) and not isinstance(messages, str | bytes)
    if not (is_list and all(isinstance(each, Message) for each in messages)):
        raise TypeError("messages_to_json takes a list of messages, such as result.history")
    try:
        data = msgspec.to_builtins(list(messages))
        messages_from_json(data)  # Better to fail now than when they are needed again.
        text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"these messages cannot be written as JSON: {error}") from None
    # UTF-8 cannot hold half of a surrogate pair, but JSON's escape for it can.
    return text.encode(errors="backslashreplace").decode()


def messages_from_json(source: str | bytes | list[Any]) -> list[Message]:
    """Read messages, which can then be given as `history=`.

    Args:
        source: A JSON array of messages, as text, as UTF-8 or already parsed.

    Raises:
        ValueError: It is not in the documented form. The error names the message and the field.
    """
    try:
        if isinstance(source, bytes):
            source = source.decode("utf-8-sig")
        data = decode(source) if isinstance(source, str) else source
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the messages are not valid JSON: {error}") from None
    if not isinstance(data, list):
        raise ValueError(
            f"the messages must be a JSON array, not {type(data).__name__}: "
            'write [{"role": "user", "text": "Hello"}]'
        )
    return [_message(each, f"messages[{position}]") for position, each in enumerate(data)]


def _message(data: Any, place: str) -> Message:
    if not isinstance(data, dict):
        raise ValueError(f"{place} must be a JSON object, not {type(data).__name__}")
    if (role := data.get("role")) not in _ROLES:
        cure = "; instructions belong to the agent" if role in ("system", "developer") else ""
        raise ValueError(f"{place} has the role {role!r:.40}: use user, assistant or tool{cure}")
    try:
        message: Message = msgspec.convert(data, _MESSAGE)
    except ValueError as error:
        why, _, path = str(error).partition(" - at `$")
        raise ValueError(f"{place}{path.rstrip('`')} cannot be read: {why}") from None
    _refuse_unknown({name: data[name] for name in data if name != "role"}, message, place)
    mark = message.compaction if isinstance(message, AssistantMessage) else None
    if mark and min(mark.intact, mark.kept) < 0:
        raise ValueError(f"{place}.compaction counts messages, so it cannot have a negative number")
    return message


def _refuse_unknown(data: Any, value: Any, place: str) -> None:
    """A misspelt field would be lost without a word."""
    if isinstance(value, tuple):
        for position, (written, item) in enumerate(zip(data, value, strict=True)):
            _refuse_unknown(written, item, f"{place}[{position}]")
    elif isinstance(value, Struct) and isinstance(data, dict):
        known = value.__struct_fields__
        for name, written in data.items():
            if name not in known:
                raise ValueError(
                    f"{place} has the unknown field {name!r:.40}: use {', '.join(known)}, "
                    "or upgrade Rabbet if a newer one wrote it"
                )
            _refuse_unknown(written, getattr(value, name), f"{place}.{name}")
