"""The reasoning level that a model's name may end with, as in `openai/gpt-5:low`."""

from rabbet.models.profiles import EFFORTS

_LEVELS = {word: word for word in EFFORTS} | {"off": "none"}


def split_level(model: str) -> tuple[str, str | None]:
    """The name without its level, and the level. A name such as `ollama/qwen3:8b` has none."""
    name, _, word = model.strip().rpartition(":")
    # Ollama's tags give a model's size, and `medium` is one of them, as in `phi3:medium`.
    is_tag = word == "medium" and name.startswith("ollama/") and ":" not in name
    if word not in _LEVELS or is_tag or not name.partition("/")[2]:
        return model.strip(), None
    return name, _LEVELS[word]
