"""A digest of the settings that models have of their own, so that rerun and replay see an edit.

It is stored. It is empty for models that have none, whose stored digests must not change.
"""

import hashlib

import msgspec

from rabbet.models.model import Model, Settings, name_of
from rabbet.models.providers import PROVIDERS
from rabbet.models.recovery import Failover, Retry


def settings_digest(*models: str | Model | None) -> str:
    found = [_own_settings(model) for model in models]
    return hashlib.sha256(ascii(found).encode()).hexdigest()[:16] if any(found) else ""


def name_with_settings(model: str | Model) -> str:
    """What stands for a model in a digest."""
    name, digest = name_of(model), settings_digest(model)
    return f"{name} {digest}" if digest else name


def _own_settings(model: str | Model | None) -> object:
    settings: Settings | None = None
    if isinstance(model, Failover):
        return settings_digest(*model.models)
    if isinstance(model, Retry):
        settings = model.own_settings
    elif isinstance(model, str):  # It is not resolved, since a replay has no key.
        provider = PROVIDERS.get(model.strip().partition("/")[0])
        settings = provider.settings if provider else None
    return (settings and msgspec.to_builtins(settings, enc_hook=repr)) or None
