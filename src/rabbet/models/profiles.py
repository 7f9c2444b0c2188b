"""What is known about the requests that a model takes, and the table of such facts.

The table only saves a refused request. For a model that it lacks, `wires/lessons.py` reads the same
facts from the server's refusals. So a row states only what is certain, and guesses no future names.
"""

from __future__ import annotations

import re
import sys
from typing import Literal

from msgspec import Struct

Quirk = Literal[
    "api_key_header",
    # Settings.
    "no_temperature",
    "no_top_p",
    "no_stop",
    "no_sampling_while_reasoning",
    "no_budget",  # It takes reasoning only as a word, and not as a number of tokens.
    "budget_below_max_tokens",
    "max_completion_tokens",  # The output limit has this name, in place of `max_tokens`.
    "max_tokens",  # The server has refused `max_completion_tokens`, so use the older name.
    "reasoning_object",  # It takes `reasoning: {…}`, in place of `reasoning_effort`.
    "reasoning_format",  # Unless it is asked not to, it writes its reasoning into the answer.
    "thinking_between_tools",  # Its least thinking has this name, in place of `disabled`.
    "drop_unbound_thinking",
    "reasons_by_default",
    # Fields that we add of our own accord.
    "no_stream_options",
    "no_cache_control",
    "no_encrypted_reasoning",
    "no_reasoning_format",
    "no_reasoning_summary",
    "no_forced_call",
    # The history.
    "no_system_prompt",
    "nine_character_ids",
    "alternating_roles",  # A user message may not follow a tool's result.
    "reasoning_content",  # Every assistant message must carry this field.
    "no_reasoning_in_history",
    "text_only",
    "no_images",
    "no_pdfs",
    "document_url",  # It takes a PDF in a part of this type, in place of `file`.
    # Tools.
    "array_items",  # The schema of every array must have `items`.
    "plain_property_names",
    "responses_for_tools",  # It takes tools only over the Responses API.
    "responses_only",
    # Web search.
    "no_web_search",
    "search_without_tools",  # It cannot search in a request that has tools of ours.
    "one_search_fee",  # However many searches a reply makes, it is billed for one.
    "search_options",  # Chat Completions has no one way to ask. These three are those that exist.
    "search_settings",
    "search_server_tool",
]

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
"""The words for an amount of reasoning, from least to most."""
UNLIMITED = sys.maxsize


class Profile(Struct, frozen=True, cache_hash=True):
    """What a model takes. The default takes everything, and `a | b` takes only what both do."""

    quirks: frozenset[Quirk] = frozenset()
    efforts: frozenset[str] = frozenset(EFFORTS)
    least_budget: int = 0
    most_budget: int = UNLIMITED
    most_output: int = UNLIMITED
    most_forced: int = UNLIMITED
    """The most tools among which it can be forced to make a call."""

    def __or__(self, other: Profile) -> Profile:
        return Profile(
            self.quirks | other.quirks,
            self.efforts & other.efforts,
            max(self.least_budget, other.least_budget),
            min(self.most_budget, other.most_budget),
            min(self.most_output, other.most_output),
            min(self.most_forced, other.most_forced),
        )


def facts(*quirks: Quirk, efforts: str = " ".join(EFFORTS), **limits: int) -> Profile:
    return Profile(frozenset(quirks), frozenset(efforts.split()), **limits)


_NO_SAMPLING = facts("no_temperature", "no_top_p")
_GRADED = "low medium high"
# A router's `openai/gpt-5` does not match, since the router adapts the request itself.
_OPENAI = r"^\w+ [^/]+/(openai\.)?"
# Clouds add to Claude's names, as in `us.anthropic.claude-…-v1:0` and `claude-…@20250929`.
_CLAUDE = r"^anthropic .*claude-"
_GEMINI = r"^gemini .*gemini-"

_TABLE: dict[str, Profile] = {
    r"^(responses |chat (openai-chat|azure)/)": facts("array_items"),
    rf"{_OPENAI}(o[134]|gpt-5)(-(?!chat|\d\b)|$)": _NO_SAMPLING | facts("no_stop"),
    rf"{_OPENAI}o[134](-|$)": facts(efforts=_GRADED),
    rf"{_OPENAI}gpt-5(-mini|-nano)?(-20|$)": facts(efforts=f"minimal {_GRADED}"),
    rf"{_OPENAI}gpt-5-pro": facts(efforts="high"),
    rf"{_OPENAI}gpt-(5\.[1-6]|6)": facts("no_sampling_while_reasoning"),
    rf"{_OPENAI}gpt-(5\.6|6)": facts(efforts=f"none {_GRADED} xhigh max"),
    rf"{_OPENAI}gpt-(6-astra|6\.1-sol|6\.[23]-(sol|astra))": (
        _NO_SAMPLING | facts(efforts=f"{_GRADED} xhigh max")
    ),
    rf"{_OPENAI}(o[134]|gpt-5)(-(?!chat)|$)|{_OPENAI}gpt-(5\.[56]|6)(?!.*chat)"
    rf"|{_CLAUDE}(haiku|sonnet|opus|fable|mythos)-5\b|{_GEMINI}(2\.5|3)(?!.*lite)": (
        facts("reasons_by_default")
    ),
    rf"{_OPENAI}gpt-(3\.5|4)": facts(efforts=""),
    r"^anthropic ": facts(
        "plain_property_names",
        "budget_below_max_tokens",
        efforts=f"none {_GRADED} xhigh max",
        least_budget=1024,
    ),
    rf"{_CLAUDE}(3-7|(haiku|sonnet|opus)-4(-[015]\b|-20|@|$))": facts(efforts="none"),
    rf"{_CLAUDE}(haiku|sonnet|opus)-4-5\b": facts(most_output=64_000),
    rf"{_CLAUDE}(sonnet|opus)-4-6\b": facts(efforts=f"none {_GRADED} max"),
    rf"{_CLAUDE}(opus-4-[78]|(haiku|sonnet|opus|fable|mythos)-5)\b": (
        _NO_SAMPLING | facts("no_budget", most_output=128_000)
    ),
    rf"{_CLAUDE}(opus-5-5|(fable|mythos)-5)\b": facts(efforts=f"{_GRADED} xhigh max"),
    rf"{_CLAUDE}((opus|sonnet)-5-5|(fable|mythos)-5-[12])\b": facts("no_forced_call"),
    rf"{_CLAUDE}sonnet-5-5\b": facts("thinking_between_tools"),
    r"^gemini ": facts(efforts=f"none minimal {_GRADED} xhigh"),
    rf"{_GEMINI}(1\.5|2\.0)": facts("no_budget", efforts=""),
    rf"{_GEMINI}2\.5-pro": facts(efforts="", least_budget=128, most_budget=32_768),
    rf"{_GEMINI}2\.5-flash": facts(efforts="none", most_budget=24_576),
    rf"{_GEMINI}2\.5-flash-lite": facts(least_budget=512),
    rf"{_GEMINI}3-pro": facts(efforts="low high"),
    rf"{_GEMINI}3\.1-pro": facts(efforts=_GRADED),
    rf"{_GEMINI}[12]\.": facts("search_without_tools", "one_search_fee"),
    r"^\w+ bedrock/": facts("no_web_search"),
    r"^chat (?!openrouter/)[^/]+/gpt-.*-search-(preview|api)": facts("search_options"),
    r"^chat groq/(groq/)?compound": facts("search_settings"),
    r"^chat openrouter/": facts("search_server_tool"),
    r"^chat (groq|azure)/": facts("no_pdfs"),
    r"^chat groq/.*(qwen3|qwq|deepseek-r1)": facts("reasoning_format"),
    r"^chat groq/qwen/qwen3-32b": facts(efforts="none"),
    r"^chat groq/openai/gpt-oss": facts(efforts=_GRADED),
    r"^chat mistral/": facts("document_url"),
    r"^chat mistral/m(is|agis)tral-(small|medium)": facts(efforts="none high"),
    r"^chat mistral/mistral-large-(4|latest)": facts(efforts=_GRADED),
    r"^chat xai/grok-(3-mini|4(?!\.20|.*non-reasoning))": facts("no_stop"),
    r"^chat xai/grok-4\.[5-7]\b": facts(efforts=_GRADED),
}
"""Each pattern is searched for in `WIRE PROVIDER/MODEL`, and every row that matches applies."""


def listed_profile(wire: str, provider: str, model: str) -> Profile:
    subject, profile = f"{wire} {provider}/{model}".lower(), Profile()
    for pattern, row in _TABLE.items():
        if re.search(pattern, subject):
            profile |= row
    return profile
