"""Token counts and costs of model calls, as values that can be added together."""

from __future__ import annotations

from msgspec import Struct


class Tokens(Struct, frozen=True, omit_defaults=True, gc=False):
    """The tokens that some model calls used.

    Attributes:
        prompt: All input tokens, including `cached` and `cache_write`.
        completion: All output tokens, including `reasoning`.
        cached: The input tokens that were read from the provider's cache.
        cache_write: The input tokens that were written to the provider's cache.
        reasoning: The output tokens that the model spent on thinking.
    """

    prompt: int = 0
    completion: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def total(self) -> int:
        """The input and output tokens together."""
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
        """The counts as they appear in an event's JSON."""
        return {
            "prompt": self.prompt,
            "completion": self.completion,
            "total": self.total,
            "cached": self.cached,
            "reasoning": self.reasoning,
        }


class Spend(Struct, frozen=True, omit_defaults=True, gc=False):
    """The tokens and dollars that some model calls used.

    Attributes:
        tokens: The tokens of all the calls.
        usd: The dollars of the calls whose price is known.
        partial: Whether the price of some call is unknown.
    """

    tokens: Tokens = Tokens()
    usd: float = 0.0
    partial: bool = False

    @classmethod
    def of(cls, tokens: Tokens, cost: float | None) -> Spend:
        """The spend of one call.

        Args:
            tokens: Its tokens.
            cost: Its dollars, or None if its price is unknown.
        """
        return cls(tokens, cost or 0.0, partial=cost is None)

    @property
    def cost(self) -> float | None:
        """The known dollars, or None if no price is known, since unknown does not mean free."""
        return None if self.partial and not self.usd else self.usd

    def __add__(self, other: Spend) -> Spend:
        return Spend(
            self.tokens + other.tokens, self.usd + other.usd, self.partial or other.partial
        )
