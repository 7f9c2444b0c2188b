"""Naming the cause of a failed request, from the error that a user would see."""

import re

from rabbet.cli.doctor.report import Finding, Source
from rabbet.models import ModelError

_ANSWERED = r"^the server (answered \d+|reported an error)"
_REFUSED = r"^the server (answered (400|404|405|415|422|500|501)|reported an error): "
_NOT = (
    r"(not (currently |yet )?(support|available|allowed|enabled|implemented)|n't support"
    r"|unsupported|no endpoints|only support|disabled)"
)
# The word, but not as part of a path that the server echoes, nor in the cure that we add.
_A_MODEL = r"(?<![/\w])(?<!Check the )(models?|deployment)(\b|_)"
_NO_SUCH_MODEL = (
    rf"((invalid|unknown|no such|not a valid) model|no models? (is |are )?loaded"
    rf"|{_A_MODEL}.{{0,99}}(not found|not exist|is invalid))"
)
_BAD_KEY = (
    r"(API key not valid|(invalid|incorrect).{1,3}api.key"
    r"|(api.key|(security|bearer) token).{0,40}(invalid|expired)|authentication failed)"
)

_CAUSES: tuple[tuple[str, Source, str], ...] = (
    ("tls", "setup", r"^the (server's certificate|TLS handshake|certificates in)"),
    ("tls", "setup", rf"{_REFUSED}.*HTTP request.{{0,20}} to (an )?HTTPS"),
    ("proxy", "setup", r"^(cannot connect through the proxy|a \w+ proxy|the server answered 407)"),
    ("unknown-host", "setup", r"^cannot connect \(no such host"),
    ("no-connection", "setup", r"^cannot connect"),
    ("credentials", "setup", r"^(no|the)( \w+)? credentials|^the token callback"),
    ("settings", "setup", r"^(vertex needs|the request cannot be sent)"),
    ("redirect", "setup", r"^the server answered 3"),
    ("web-page", "setup", r"^the reply is [^ ]*html|^the server answered 403: .{0,200}<html"),
    ("bad-key", "setup", rf"^the server answered 401|{_ANSWERED}.*{_BAD_KEY}"),
    ("no-access", "setup", r"^the server answered 403"),
    ("rate-limit", "server", rf"^the server answered 429|{_ANSWERED}.*rate.limit"),
    ("tools-off", "server", rf"{_REFUSED}.*(--jinja|--enable-auto-tool-choice|--tool-call-parser)"),
    ("no-streaming", "server", rf"{_REFUSED}(?=.*\bstream(ing)?\b).*{_NOT}"),
    ("unknown-model", "setup", rf"^the server answered 404: (?!.*<html).*{_A_MODEL}"),
    ("unknown-model", "setup", rf"{_REFUSED}.*{_NO_SUCH_MODEL}"),
    ("wrong-path", "setup", r"^the server answered 40[45]"),
    ("wrong-path", "setup", rf"{_REFUSED}.*(unexpected|unknown) (endpoint|route)"),
    ("silence", "server", r"^the server sent nothing"),
    ("cut-off", "server", r"^the (connection|reply stopped|reply is empty)"),
    ("wrong-api", "setup", r"^the reply (holds no|is [^ ]+, and neither)"),
    ("garbled", "server", r"^the reply is"),
    ("server-error", "server", r"^the server (answered 5|reported)"),
)
"""The first pattern that is found in the error names the cause."""

_FEATURE_WORDS = {
    "tools": r"\btool|function",
    "reasoning": r"reasoning|thinking",
    "images": r"image|vision|multi.?modal|mmproj|content.{0,40}string",
}

LASTING = frozenset(
    {"tls", "proxy", "no-connection", "credentials", "bad-key", "no-quota", "silence", "rate-limit"}
)
"""After one of these, further requests would only fail in the same way."""


def diagnose(error: ModelError, model: str, feature: str | None = None) -> Finding:
    """`feature` is what the request used beyond plain text, which the model is known to take."""
    said = re.sub(rf"^{re.escape(model)}( at \S+)?: ", "", str(error))
    if error.trouble == "quota":
        return Finding("failed", said, "setup", "no-quota")
    if error.trouble == "overflow":
        return Finding("failed", said, "server", "small-context")
    matches = ((cause, source) for cause, source, p in _CAUSES if re.search(p, said, re.I))
    cause, source = next(matches, ("refused", "server"))
    if feature and cause != "tools-off" and _refuses(said, feature):
        if feature == "tools":
            return Finding("failed", f"{said} (typed answers need tools too)", "model", "no-tools")
        return Finding("lacks", said, "model", f"no-{feature}")
    return Finding("failed", said, source, cause)


def _refuses(said: str, feature: str) -> bool:
    """Whether the error says that the feature is missing, and not that a request was malformed."""
    if not re.search(_FEATURE_WORDS[feature], said, re.I):
        return False
    if said.startswith("the embedded model"):
        return True
    words = rf"{_NOT}|unknown (field|param|variant)|unrecognized|not permitted|not an? |be a string"
    return bool(re.search(rf"{_REFUSED}.*({words})", said, re.I))
