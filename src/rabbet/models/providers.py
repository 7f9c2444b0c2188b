"""The table of providers: which wire each speaks, where it is, and how it differs."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, TypedDict, Unpack, get_args

from msgspec import Struct, structs

from rabbet.models.model import ModelUnavailable

WireName = Literal["chat", "responses", "anthropic", "gemini"]
Token = Callable[[], str | Awaitable[str]]

Quirk = Literal[
    "max_completion_tokens",  # The name of the output cap, in place of `max_tokens`.
    "max_tokens",  # The other way about, where a server has refused the newer name.
    "no_stream_options",
    "no_cache_control",
    "no_encrypted_reasoning",
    "no_forced_call",
    "nine_character_ids",
    "alternating_roles",  # A user message may not follow a tool's result.
    "reasoning_content",  # Every message with calls must carry this field.
    "reasoning_object",  # `reasoning: {…}`, in place of `reasoning_effort`.
    "api_key_header",
    "drop_unbound_thinking",
]


class Provider(Struct, frozen=True, eq=False):
    name: str
    wire: WireName
    base_url: str = ""
    base_url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    quirks: tuple[Quirk, ...] = ()
    price_list: str = ""
    """Its id in genai-prices, where that is not its name."""
    needs_key: bool = False
    """A key is needed even at an address that is not a known vendor's."""
    api_key: str = ""
    token: Token | None = None
    headers: Mapping[str, str] = {}
    extra: Mapping[str, Any] = {}
    max_in_flight: int | None = None
    idle_timeout: float | None = None
    retries: int | None = None
    backoff: float = 0.5

    def __repr__(self) -> str:
        return f"<Provider {self.name}>"  # Its other fields can hold keys.


class Options(TypedDict, total=False):
    """What `register_provider` and `endpoint_model` take."""

    base_url: str
    api_key: str
    key_variable: str
    token: Token
    """Called before each request, for a bearer token. It may be async."""
    headers: Mapping[str, str]
    extra: Mapping[str, Any]
    """Merged into the body of each request to this provider alone."""
    max_in_flight: int
    idle_timeout: float
    retries: int
    backoff: float
    """Seconds before the first retry. Each later wait is twice as long."""


def _row(name: str, wire: WireName, base_url: str, prefix: str, *quirks: Quirk) -> Provider:
    return Provider(name, wire, base_url, f"{prefix}_BASE_URL", (f"{prefix}_API_KEY",), quirks)


_OPENAI = "https://api.openai.com/v1"
_ROWS = (
    _row("openai", "responses", _OPENAI, "OPENAI"),
    structs.replace(
        _row("openai-chat", "chat", _OPENAI, "OPENAI", "max_completion_tokens"), price_list="openai"
    ),
    _row("anthropic", "anthropic", "https://api.anthropic.com", "ANTHROPIC"),
    structs.replace(
        _row("google", "gemini", "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI"),
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ),
    _row("azure", "chat", "", "AZURE_OPENAI", "max_completion_tokens", "api_key_header"),
    _row("ollama", "chat", "http://localhost:11434/v1", "OLLAMA"),
    _row("vllm", "chat", "http://localhost:8000/v1", "VLLM"),
    _row("llamacpp", "chat", "http://localhost:8080/v1", "LLAMACPP"),
    _row("openrouter", "chat", "https://openrouter.ai/api/v1", "OPENROUTER", "reasoning_object"),
    _row("groq", "chat", "https://api.groq.com/openai/v1", "GROQ"),
    _row("deepseek", "chat", "https://api.deepseek.com", "DEEPSEEK", "reasoning_content"),
    _row(
        "mistral",
        "chat",
        "https://api.mistral.ai/v1",
        "MISTRAL",
        "no_stream_options",
        "nine_character_ids",
        "alternating_roles",
    ),
    structs.replace(_row("xai", "chat", "https://api.x.ai/v1", "XAI"), price_list="x-ai"),
)

PROVIDERS = {row.name: row for row in _ROWS}
KEY_VARIABLES = {variable for row in _ROWS for variable in row.key_variables}
VENDOR_DOMAINS = (
    *(f".{row.base_url.split('/')[2]}" for row in _ROWS if row.base_url.startswith("https")),
    ".azure.com",
    ".ollama.com",
)
"""Addresses that are known to refuse a request without a key."""


def register_provider(
    name: str, *, wire: WireName | None = None, **options: Unpack[Options]
) -> None:
    """Make `name/MODEL` a model's name. For a provider that exists, change only what is given."""
    if name == "local" or not re.fullmatch(r"[\w.-]+", name):
        raise ValueError(f"{name!r} cannot name a provider: use one word, other than 'local'")
    if wire is not None and wire not in get_args(WireName):
        raise ValueError(f"there is no wire {wire!r}: use one of {', '.join(get_args(WireName))}")
    if name not in PROVIDERS and not options.get("base_url"):
        raise ValueError(f"the new provider {name!r} needs a base_url")
    known = PROVIDERS.get(name) or Provider(name, "chat")
    PROVIDERS[name] = with_options(structs.replace(known, wire=wire or known.wire), options)


def with_options(provider: Provider, options: Options) -> Provider:
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(sorted(Options.__optional_keys__))
        raise TypeError(f"there is no option {min(unknown)!r}: use {known}")
    changes: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if variable := changes.pop("key_variable", ""):
        KEY_VARIABLES.add(variable)
        changes.update(key_variables=(variable,), needs_key=True)
    if "base_url" in changes:
        changes["base_url_variable"] = ""
    return structs.replace(provider, **changes)


def find_provider(model: str) -> tuple[Provider, str]:
    """The provider that `provider/name` names, and the name."""
    prefix, _, name = model.strip().partition("/")
    if name and prefix in PROVIDERS:
        return PROVIDERS[prefix], name
    if not name:
        raise ModelUnavailable(
            f"{model!r} does not name a model: write provider/name, such as openai/gpt-5"
        )
    from difflib import get_close_matches

    names = sorted([*PROVIDERS, "local"])
    nearest = get_close_matches(prefix.lower(), names, n=1)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    raise ModelUnavailable(
        f"unknown provider {prefix!r} in {model!r}: {hint}"
        f"{'The' if hint else 'the'} providers are {', '.join(names)}"
    )
