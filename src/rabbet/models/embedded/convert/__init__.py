"""Converting safetensors weights to GGUF without torch.

Each architecture has a module that plans the conversion, and one writer carries out any plan.
"""

from rabbet.models.embedded.convert import bert, llama
from rabbet.models.embedded.convert.writer import write_gguf

__all__ = ["bert", "llama", "write_gguf"]
