"""What agents remember of each user, from one conversation to the next."""

from rabbet.memory.memory import Memory
from rabbet.store.memories import Remembered

__all__ = ["Memory", "Remembered"]
