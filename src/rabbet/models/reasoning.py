"""Finding the readable reasoning in a reply's native parts, so that it is not stored twice."""

from typing import Any

PARAGRAPH = "\n\n"


def reasoning_in(native: Any) -> str:
    """Each API's parts have a shape of their own. Parts of any other shape give no reasoning."""
    if isinstance(native, dict):
        return _text(native, "thinking") or chat_reasoning(native.get("message"))
    paragraphs: list[str] = []
    thoughts = ""
    for part in objects_in(native):
        if part.get("type") == "thinking":  # Anthropic.
            paragraphs.append(_text(part, "thinking"))
        elif part.get("type") == "reasoning":  # OpenAI's Responses.
            sections = objects_in(part.get("content")) + objects_in(part.get("summary"))
            paragraphs += [_text(section, "text") for section in sections]
        elif part.get("thought"):  # Gemini.
            thoughts += _text(part, "text")
    return thoughts or PARAGRAPH.join(filter(None, paragraphs))


def chat_reasoning(fields: Any) -> str:
    """The reasoning in a Chat Completions message or delta. Servers repeat it under many names."""
    if not isinstance(fields, dict):
        return ""
    details = objects_in(fields.get("reasoning_details"))
    return (
        _text(fields, "reasoning_content")
        or _text(fields, "reasoning")
        or "".join(_text(detail, "text") or _text(detail, "summary") for detail in details)
    )


def objects_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(fields: dict[str, Any], name: str) -> str:
    return text if isinstance(text := fields.get(name), str) else ""
