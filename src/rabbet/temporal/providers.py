"""Letting a launch know the workers' model providers, since a worker may register its own."""

from rabbet.models import ModelUnavailable
from rabbet.models.providers import PROVIDERS, find_provider
from rabbet.store import Store
from rabbet.store.codec import from_json, to_json
from rabbet.temporal.cluster import Cluster

_BLOB = "providers"


async def announce_providers(cluster: Cluster, store: Store) -> None:
    """They are kept in the store, so that a launch knows them while the workers are down."""
    if new := PROVIDERS.keys() - await _announced(cluster, store):
        await store.blobs.add(_owner(cluster), _BLOB, to_json(sorted(new)))


async def unknown_provider(cluster: Cluster, store: Store, model: str) -> str | None:
    """What is wrong with a model's name, if neither this process nor a worker has its provider."""
    prefix, _, name = model.strip().partition("/")
    try:
        if not (name and prefix == "local"):
            find_provider(model)
    except ModelUnavailable as error:
        if not name:
            return str(error)
        if prefix not in await _announced(cluster, store):
            return f"{error}. If only the workers register it, start one of them first"
    return None


async def _announced(cluster: Cluster, store: Store) -> set[str]:
    blobs = await store.blobs.read(_owner(cluster), _BLOB)
    return {name for blob in blobs for name in from_json(blob, list[str])}


def _owner(cluster: Cluster) -> str:
    """In place of a run's id."""
    return f"queue {cluster.namespace}/{cluster.queue}"
