"""Turning a model's name into a `Model` that retries and fails over."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Unpack

from msgspec import structs

from rabbet.models.endpoint import Endpoint, find_endpoint
from rabbet.models.levels import split_level
from rabbet.models.model import Model, Settings, name_of
from rabbet.models.providers import Options, find_provider, with_options
from rabbet.models.recovery import Failover, Retry

EMBEDDED_DEFAULT = "local/ibm-granite/granite-3.3-2b-instruct"

model_override: ContextVar[Callable[[str | Model, Callable[[], Model]], Model] | None] = ContextVar(
    "rabbet_model_override", default=None
)
"""While this is set, it chooses the model to use, as recording and replay do.

It is called with a model or its name, and a function that makes the real model.
"""
_alone: ContextVar[str | None] = ContextVar("rabbet_model_alone", default=None)


def default_model_name() -> str:
    """The model in `RABBET_MODEL`, or else the embedded one.

    The default is never a hosted model, so a key that happens to be set is not spent by accident.
    """
    return os.environ.get("RABBET_MODEL", "").strip() or EMBEDDED_DEFAULT


def resolve_model(model: str | Model | None, failover: Sequence[str | Model] = ()) -> Model:
    """Make the model for one run. Raises `ModelUnavailable` if any of the models cannot be used.

    Args:
        model: A model, its name as `provider/name`, or None for the default model. A name may end
            with a reasoning level, as in `openai/gpt-5:low`.
        failover: The models to try in order if that one fails.
    """
    first = _resolve(model := default_model_name() if model is None else model)
    if not failover or name_of(model) == _alone.get():
        return first
    others = [failover] if isinstance(failover, str) else failover
    return Failover([first, *map(_resolve, others)])


@contextmanager
def without_failover(model: str | Model | None) -> Iterator[None]:
    """While this is open, no other model answers in place of this one."""
    token = _alone.set(None if model is None else name_of(model))
    try:
        yield
    finally:
        _alone.reset(token)


def endpoint_model(model: str, **options: Unpack[Options]) -> Model:
    """Make a model with an address, key or limits of its own.

    Args:
        model: The model's name, as `provider/name`.
        **options: The options of `register_provider`, for this model alone. With `base_url`, the
            provider's usual key and headers are not sent, since they are meant for its own address.
    """
    model, level = split_level(model)
    provider, name = find_provider(model)
    if options.get("base_url"):
        provider = structs.replace(
            provider,
            key_variables=(),
            api_key="",
            token=None,
            headers={},
            session=None,
            needs_key=False,
            default_credentials=False,
        )
    return _remote(find_endpoint(with_options(provider, options), name), name, level)


def _resolve(model: str | Model) -> Model:
    if substitute := model_override.get():
        return substitute(model.strip() if isinstance(model, str) else model, lambda: _real(model))
    return _real(model)


def _real(model: str | Model) -> Model:
    if not isinstance(model, str):
        return model
    model, level = split_level(model)
    prefix, _, name = model.partition("/")
    if prefix == "local" and name:
        from rabbet.models.embedded import EmbeddedModel

        return EmbeddedModel(name, reasoning=level)
    provider, name = find_provider(model)
    return _remote(find_endpoint(provider, name), name, level)


@lru_cache(maxsize=256)
def _remote(endpoint: Endpoint, name: str, level: str | None) -> Model:
    """This is cached, so that the quirks of a server that one run discovers hold for the next."""
    from rabbet.models.remote import RemoteModel

    provider, own = endpoint.provider, endpoint.provider.settings
    if level:
        own = structs.replace(own or Settings(), reasoning=level)
    return Retry(RemoteModel(endpoint, name, own), endpoint.retries, provider.backoff, own)
