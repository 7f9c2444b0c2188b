"""Safetensors to GGUF without torch: a recipe for each architecture, and one writer."""

from rabbet.models.embedded.convert import bert, llama
from rabbet.models.embedded.convert.writer import write_gguf

__all__ = ["bert", "llama", "write_gguf"]
