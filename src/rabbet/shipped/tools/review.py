"""Tools that stored runs of `review`, and users' copies of it, may still name."""

from typing import Literal, NotRequired, TypedDict

from rabbet import tool


class Finding(TypedDict):
    file: str
    line: NotRequired[int]
    severity: Literal["high", "medium", "low"]
    problem: str


class Verification(TypedDict):
    evidence: str
    confirmed: bool


class Error(TypedDict):
    kind: str
    message: str


class Entry(TypedDict):
    item: Finding
    ok: bool
    output: NotRequired[Verification]
    error: NotRequired[Error]


class Gate(TypedDict):
    case: str
    output: NotRequired[list[Entry]]


class Verified(Finding):
    evidence: str


class Review(TypedDict):
    changed: bool
    confirmed: list[Verified]
    dismissed: list[Verified]


@tool(idempotent=True)
def diff_has_changes(diff: str) -> bool:
    """Whether there is anything to review."""
    return bool(diff.strip())


@tool(idempotent=True)
def sift_findings(gate: Gate) -> Review:
    """A review's findings, parted by what their verifiers said."""
    review = Review(changed="output" in gate, confirmed=[], dismissed=[])
    for entry in gate.get("output", []):
        verification = entry["output"]
        pile = review["confirmed"] if verification["confirmed"] else review["dismissed"]
        pile.append({**entry["item"], "evidence": verification["evidence"]})
    return review
