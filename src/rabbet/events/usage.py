"""Tokens and dollars, and how they add up."""

from __future__ import annotations

from msgspec import Struct


class Tokens(Struct, frozen=True, omit_defaults=True, gc=False):
    """`prompt` includes `cached` and `cache_write`; `completion` includes `reasoning`."""

    prompt: int = 0
    completion: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def total(self) -> int:
        return self.prompt + self.completion

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(
            self.prompt + other.prompt,
            self.completion + other.completion,
            self.cached + other.cached,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
        )

    def to_dict(self) -> dict[str, int]:
        return {
            "prompt": self.prompt,
            "completion": self.completion,
            "total": self.total,
            "cached": self.cached,
            "reasoning": self.reasoning,
        }


class Spend(Struct, frozen=True, omit_defaults=True, gc=False):
    """What some model calls used. `usd` sums the known prices; `partial` says one was unknown."""

    tokens: Tokens = Tokens()
    usd: float = 0.0
    partial: bool = False

    @classmethod
    def of(cls, tokens: Tokens, cost: float | None) -> Spend:
        return cls(tokens, cost or 0.0, partial=cost is None)

    @property
    def cost(self) -> float | None:
        """The known dollars. An unknown price is never zero, so with nothing known it is None."""
        return None if self.partial and not self.usd else self.usd

    def __add__(self, other: Spend) -> Spend:
        return Spend(
            self.tokens + other.tokens, self.usd + other.usd, self.partial or other.partial
        )
