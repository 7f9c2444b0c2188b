"""From a model's name to a `Model` that retries and fails over."""

import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Unpack

from msgspec import structs

from rabbet.models.endpoint import Endpoint, find_endpoint
from rabbet.models.model import Model
from rabbet.models.providers import Options, find_provider, with_options
from rabbet.models.recovery import Failover, Retry

EMBEDDED_DEFAULT = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"

stand_in: ContextVar[Callable[[str, Callable[[], Model]], Model] | None] = ContextVar(
    "rabbet_stand_in", default=None
)
"""While set, it is given each model's name and the way to the real one, and says what to use."""


def default_model_name() -> str:
    """Never a hosted model unless asked for: a key that is lying about is not spent."""
    return os.environ.get("RABBET_MODEL", "").strip() or EMBEDDED_DEFAULT


def resolve_model(model: str | Model | None, failover: Sequence[str | Model] = ()) -> Model:
    """The model for one run. Raises `ModelUnavailable` if any along the list is unusable."""
    first = _resolve(default_model_name() if model is None else model)
    others = [failover] if isinstance(failover, str) else failover
    return Failover([first, *map(_resolve, others)]) if failover else first


def endpoint_model(model: str, **options: Unpack[Options]) -> Model:
    """`provider/name` with an address, key or limits of its own.

    With `base_url`, the provider's key and headers are not sent: they are for its own address.
    """
    provider, name = find_provider(model)
    if options.get("base_url"):
        provider = structs.replace(
            provider, key_variables=(), api_key="", token=None, headers={}, needs_key=False
        )
    return _remote(find_endpoint(with_options(provider, options)), name)


def _resolve(model: str | Model) -> Model:
    if substitute := stand_in.get():
        name = model.strip() if isinstance(model, str) else model.name
        return substitute(name, lambda: _real(model))
    return _real(model)


def _real(model: str | Model) -> Model:
    if not isinstance(model, str):
        return model
    prefix, _, name = model.strip().partition("/")
    if prefix == "local" and name:
        from rabbet.models.embedded import EmbeddedModel

        return EmbeddedModel(name)
    provider, name = find_provider(model)
    return _remote(find_endpoint(provider), name)


@lru_cache(maxsize=256)
def _remote(endpoint: Endpoint, name: str) -> Model:
    """Shared between runs, so that what one learns of the server's dialect holds for the next."""
    from rabbet.models.remote import RemoteModel

    return Retry(RemoteModel(endpoint, name), endpoint.retries, endpoint.provider.backoff)
