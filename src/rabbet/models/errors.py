"""Classifying a provider's errors, to decide whether to retry, and wording them for users."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from rabbet.models.codec import decode, encode, well_formed
from rabbet.models.endpoint import Endpoint
from rabbet.models.model import ModelError, Trouble, Usage
from rabbet.models.recovery import RateLimited
from rabbet.models.secrets import redact

LONGEST_MESSAGE = 600

_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit_reached|credit_balance_exhausted|billing_error"
    r"|(spend|usage)_limit_(exceeded|reached)|credit balance is too low"
    r'|You have reached your specified|"quotaId":"[^"]*PerDay'
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|prompt is too long|input token count|number of tokens allowed"
    r"|maximum context length|reduce the length of the messages|exceeded max context length"
    r"|maximum prompt length|prompt_too_long|exceed_context_size_error|exceeds the context window"
    r"|context length is only|exceeds? (the )?context limit|longer than the (model's|maximum model)"
    r"|input (is )?too long|input tokens exceed|maximum context limit|available context size"
    r"|current length is \d+ while limit|maximum input length|max_new_tokens. must be"
    r"|too large for model with|exceeded model token limit|context.window.exceeded"
    r"|exceed(s|ed)? (the )?(model's )?(max(imum)? )?context (window|length|size)"
    r"|range of input length|context length of only|(prompt|input) exceeds (the )?max(imum)? length"
    r"|prompt has too many tokens|too many input tokens|input text length should not exceed"
    r"|prompt: length",
    re.IGNORECASE,
)
_LARGE_BATCH = re.compile(
    r"too many (tokens|inputs)|tokens.per.request|batch.size|allowed tokens per|more batches",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(
    r"rate.?limit|too.?many.?requests|resource.?exhausted|throttl|tier capacity exceeded"
    r"|(requests|tokens) per (sec|min)",
    re.IGNORECASE,
)
_LIMIT_REACHED = re.compile(r"rate limit (reached|exceeded)", re.IGNORECASE)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
}
_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|s|m|h)[a-z]*", re.IGNORECASE)
_WAIT = re.compile(
    rf"(?:(?:try again|retry) (?:in|after)|wait(?: for)?) ((?:{_DURATION.pattern} ?)+)",
    re.IGNORECASE,
)


class ServerError(ModelError):
    """An error that the server reported, by an HTTP status or in the body of a 200 response."""

    def __init__(
        self, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        error, headers = _innermost(body), headers or {}
        self.said = redact(encode(error).decode())
        """The server's whole error as JSON, to match patterns against."""
        self.status = status or _status_within(error, self.said)
        self.is_in_reply = status is None
        """Whether it came in the body of a 200."""
        trouble = self._trouble(headers.get("x-should-retry"))
        opening = f"the server answered {status}" if status else "the server reported an error"
        message = error.get("message") or error.get("detail") or (self.said if error else "")
        if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
            message = f"{message}: {metadata['raw']}"  # OpenRouter keeps the real reason there.
        wait = _retry_after(headers, self.said)
        words = redact(f"{opening}: {message}") if message else opening
        super().__init__(words, trouble, retry_after=wait)

    @classmethod
    def of_reply(cls, data: bytes, status: int, headers: Mapping[str, str]) -> "ServerError":
        if 300 <= status < 400:
            target = headers.get("location", "").partition("?")[0].rpartition("@")[2]
            return cls(f"it redirects to {target}, and keys do not follow redirects", status)
        try:
            return cls(decode(data), status, headers)
        except (ValueError, RecursionError):
            return cls(data.decode(errors="replace"), status, headers)

    def is_rate_limit(self) -> bool:
        """Whether going slower would help. OpenAI also answers 429 to an oversized request."""
        is_oversized = "Request too large" in self.said
        return self.status == 429 and self.trouble == "transient" and not is_oversized

    def is_batch_too_large(self) -> bool:
        """Whether a request for embeddings may succeed with fewer texts."""
        return self.status == 413 or (self.status != 429 and bool(_LARGE_BATCH.search(self.said)))

    def _trouble(self, should_retry: str | None) -> Trouble:
        if self.status == 402 or _QUOTA.search(self.said):
            return "quota"
        # Gemini's limit on tokens a minute speaks of the "input token count" too.
        if self.status != 429 and _OVERFLOW.search(self.said):
            return "overflow"
        if should_retry in ("true", "false"):
            return "transient" if should_retry == "true" else "refused"
        if "tool_use_failed" in self.said:  # Groq rejected its model's call. A retry may succeed.
            return "transient"
        return "transient" if self.status in (408, 409, 429) or self.status >= 500 else "refused"


def _innermost(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]
    while isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    if not isinstance(body, dict):
        return {"message": body} if body else {}
    return {"message": body["error"], **body} if body.get("error") else body


def _status_within(error: dict[str, Any], said: str) -> int:
    """The status that an error inside a 200 stands for, by its fields or else by its words."""
    for field in ("status_code", "code", "status", "type"):
        value = str(error.get(field))
        if re.fullmatch(r"[45][0-9][0-9]", value):
            return int(value)
        if value in _STATUS_OF_TYPE:  # Some servers give every error the same type.
            return 429 if _LIMIT_REACHED.search(said) else _STATUS_OF_TYPE[value]
    return 429 if _RATE_LIMIT.search(said) else 500


def _retry_after(headers: Mapping[str, str], said: str) -> float | None:
    in_body = re.search(r'"retryDelay":"([\d.]+)s"', said)
    for written, unit in (
        (headers.get("retry-after-ms"), 0.001),
        (headers.get("retry-after"), 1),
        (in_body and in_body[1], 1),
    ):
        if written and re.fullmatch(r"[0-9]+(\.[0-9]+)?", written):
            return float(written) * unit
    try:
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    except (KeyError, ValueError, OverflowError):
        return _wait_in_words(said)


def _wait_in_words(said: str) -> float | None:
    """The wait in a message such as "Please try again in 1m2.5s". A 200 has no header for it."""
    if not (wait := _WAIT.search(said)):
        return None
    return sum(float(n) * _SECONDS_IN[unit.lower()] for n, unit in _DURATION.findall(wait[1]))


def one_line(error: ModelError) -> str:
    """An error's message as one short line of plain text, with no key."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", redact(well_formed(str(error)))).split())
    return line if len(line) <= LONGEST_MESSAGE else f"{line[:LONGEST_MESSAGE]}…"


def explained(
    error: ModelError, model: str, endpoint: Endpoint, usage: Usage | None = None
) -> ModelError:
    """The error as users see it: one line with the model, the address and the cure, and no key."""
    line = one_line(error)
    if cure := _cure(error, endpoint):
        line = f"{line.rstrip('.')}. {cure}"
    message = f"{model} at {endpoint.address}: {line}"
    shown = ModelError(message, error.trouble, retry_after=error.retry_after, usage=usage)
    return RateLimited(shown, is_final=error.is_final) if isinstance(error, RateLimited) else shown


def _cure(error: ModelError, endpoint: Endpoint) -> str:
    if not isinstance(error, ServerError):
        return ""
    if error.trouble == "overflow":
        return (
            "The context window is full: shorten the input, give the agent a `trim` hook, "
            "or fail over to a model with a larger window"
        )
    if error.trouble == "quota":
        return "The account is out of credit or quota: add some, or name another model"
    if error.status in (401, 403) or "API_KEY_INVALID" in error.said:
        return f"Check {endpoint.key_setting}"
    if error.status in (404, 405):
        return f"Check the model's name and {endpoint.address_setting}"
    return f"Set {endpoint.address_setting} to the final address" if error.status < 400 else ""
