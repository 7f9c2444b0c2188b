"""Models that run on this machine, through llama.cpp. They need the `local` extra."""

from rabbet.models.embedded.embeddings import embed_locally
from rabbet.models.embedded.model import EmbeddedModel

__all__ = ["EmbeddedModel", "embed_locally"]
