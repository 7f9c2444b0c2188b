"""The table of providers, with each one's address, API key variable, wire and quirks.

A wire is the HTTP API that a provider speaks. A quirk is a way in which it departs from that API.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, get_args

from msgspec import Struct, structs

from rabbet.models.model import ModelUnavailable, Settings
from rabbet.models.profiles import Quirk

if TYPE_CHECKING:
    from aiohttp import ClientSession

WireName = Literal["chat", "responses", "anthropic", "gemini"]
Token = Callable[[], str | Awaitable[str]]


class Provider(Struct, frozen=True, eq=False):
    """One provider's settings. `Options` describes those that users can change."""

    name: str
    wire: WireName
    base_url: str = ""
    base_url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    quirks: tuple[Quirk, ...] = ()
    price_list: str = ""
    """The provider's id in the genai-prices package, if that differs from its name."""
    needs_key: bool = False
    """Whether a key is needed even at an address that is not a known vendor's."""
    api_key: str = ""
    token: Token | None = None
    headers: Mapping[str, str] = {}
    extra: Mapping[str, Any] = {}
    settings: Settings | None = None
    session: ClientSession | Callable[[], ClientSession] | None = None
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    max_in_flight: int | None = None
    idle_timeout: float | None = None
    retries: int | None = None
    backoff: float = 0.5
    cloud: Literal["vertex", "bedrock"] | None = None
    """The module of `clouds` that chooses the address and the wire for each model."""
    default_credentials: bool = True
    """Whether a cloud that is given no key may use those that its vendor's library finds."""
    region: str = ""
    project: str = ""

    def __repr__(self) -> str:
        return f"<Provider {self.name}>"  # Its other fields can hold keys.


class Options(TypedDict, total=False):
    """The keyword options of `register_provider` and `endpoint_model`."""

    base_url: str
    """The address of the API."""
    api_key: str
    """The API key."""
    key_variable: str
    """The environment variable that holds the API key."""
    token: Token
    """A function, sync or async, that is called before each request to get a bearer token."""
    headers: Mapping[str, str]
    """HTTP headers to send with each request."""
    extra: Mapping[str, Any]
    """Fields that are merged into the body of each request to this provider."""
    settings: Settings
    """Settings that take the place of an agent's. Those left unset stay as the agent has them."""
    session: ClientSession | Callable[[], ClientSession]
    """The aiohttp session for requests, or a function that makes one for each event loop."""
    requests_per_minute: float
    """The most requests a minute from this process. They are spaced evenly. Zero is no limit."""
    tokens_per_minute: float
    """The most tokens, in and out, in any minute from this process. Zero is no limit."""
    max_in_flight: int
    """The most requests at once from one event loop. Further ones wait their turn."""
    idle_timeout: float
    """The seconds without a byte from the server after which a request fails."""
    retries: int
    """How many more attempts follow a failure that may pass."""
    backoff: float
    """The seconds before the first retry. Each later wait is twice as long."""
    region: str
    """For `vertex` and `bedrock`: the cloud's region."""
    project: str
    """For `vertex`: the id of the Google Cloud project."""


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
    # A cloud's wire depends on the model. Both have Claude's, and neither gives embeddings here.
    Provider("vertex", "anthropic", cloud="vertex", price_list="google"),
    Provider(
        "bedrock",
        "anthropic",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        cloud="bedrock",
        price_list="aws",
    ),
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
    """Add a provider, so that `name/MODEL` names a model, or change some settings of a known one.

    Args:
        name: The provider's name: one word, other than `local`.
        wire: The API that it speaks. For a new provider the default is `chat`, which is OpenAI's
            Chat Completions.
        **options: Any of `base_url`, which a new provider needs, `api_key`, `key_variable`,
            `token`, `headers`, `extra`, `settings`, `session`, `requests_per_minute`,
            `tokens_per_minute`, `max_in_flight`, `idle_timeout`, `retries` and `backoff`.
            `Options` describes each. The clouds also take `region` and `project`.
    """
    if name == "local" or not re.fullmatch(r"[\w.-]+", name):
        raise ValueError(f"{name!r} cannot name a provider: use one word, other than 'local'")
    if wire is not None and wire not in get_args(WireName):
        raise ValueError(f"there is no wire {wire!r}: use one of {', '.join(get_args(WireName))}")
    if name not in PROVIDERS and not options.get("base_url"):
        raise ValueError(f"the new provider {name!r} needs a base_url")
    known = PROVIDERS.get(name) or Provider(name, "chat")
    if known.cloud and options.get("base_url"):
        known = Provider(name, "chat")  # Programs gave these names to providers of their own first.
    elif known.cloud and wire:
        raise ValueError(f"{name} chooses the wire by the model: leave it out, or give a base_url")
    PROVIDERS[name] = with_options(structs.replace(known, wire=wire or known.wire), options)


def with_options(provider: Provider, options: Options) -> Provider:
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(sorted(Options.__optional_keys__))
        raise TypeError(f"there is no option {min(unknown)!r}: use {known}")
    if not isinstance(options.get("settings"), Settings | None):
        raise TypeError("settings takes a `Settings`, as in settings=Settings(max_tokens=2000)")
    if (session := options.get("session")) is not None and not callable(session):
        from aiohttp import ClientSession

        if not isinstance(session, ClientSession):
            raise TypeError("session takes an aiohttp.ClientSession, or a function that makes one")
    changes: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if variable := changes.pop("key_variable", ""):
        KEY_VARIABLES.add(variable)
        changes.update(key_variables=(variable,), needs_key=True)
    if "base_url" in changes:
        changes["base_url_variable"] = ""
    return structs.replace(provider, **changes)


def find_provider(model: str) -> tuple[Provider, str]:
    """Split `provider/name` into the provider's settings and the model's own name."""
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
