"""What a caller gives a turn, checked: the prompt with its media, and the earlier messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from rabbet.agent.history import whole
from rabbet.arguments import MAX_INPUT_BYTES, check_items, check_type
from rabbet.models import Media, Message, UserMessage


def user_message(text: str, options: Mapping[str, Any]) -> UserMessage:
    check_type("a prompt", text, isinstance(text, str), "a string")
    if len(text.encode(errors="replace")) > MAX_INPUT_BYTES:
        raise ValueError("the prompt is larger than 10 MB: give the agent a tool that reads it")
    media = options.get("media", ())
    check_items("media", media, Media, "a list of Media(type, data)")
    return UserMessage(text, tuple(media))


def earlier_messages(options: Mapping[str, Any]) -> Sequence[Message]:
    history = options.get("history", ())
    check_items("history", history, Message, "messages, such as an earlier result.messages")
    return whole(history)
