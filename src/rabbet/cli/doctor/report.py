"""What the checks found, as a table or as JSON that is safe to paste into a bug report."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, structs

from rabbet.models import redact
from rabbet.values.display import visible

Result = Literal["ok", "weak", "lacks", "failed", "skipped"]
Source = Literal["setup", "server", "model"]

_LIBRARIES = ("aiohttp", "msgspec", "pydantic", "genai-prices")


class Finding(Struct, frozen=True):
    """The outcome of one check. Unless it is `ok`, `source` says where the `cause` lies."""

    result: Result
    detail: str
    source: Source | None = None
    cause: str | None = None


class Report:
    def __init__(self) -> None:
        self.versions = {
            "rabbet": version_of("rabbet"),
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.machine()}",
            **{name: version_of(name) for name in _LIBRARIES},
        }
        self.facts: dict[str, Any] = {}
        self.findings: dict[str, Finding] = {}
        self.notes: list[str] = []

    @property
    def is_ok(self) -> bool:
        return all(finding.result != "failed" for finding in self.findings.values())

    def to_dict(self) -> dict[str, Any]:
        checks = [
            {"check": check, **structs.asdict(finding), "detail": safe(finding.detail)}
            for check, finding in self.findings.items()
        ]
        facts = {k: safe(v) if isinstance(v, str) else v for k, v in self.facts.items()}
        rest = {"checks": checks, "notes": list(map(safe, self.notes))}
        return {"ok": self.is_ok, "versions": self.versions, **facts, **rest}

    def lines(self) -> list[str]:
        head = [", ".join(f"{name} {version}" for name, version in self.versions.items())]
        if about := [
            f"{k} {self.facts[k]}" for k in ("model", "wire", "address") if self.facts.get(k)
        ]:
            head.append(", ".join(about))
        rows = [("check", "result", "cause", "detail")] + [
            (check, f.result, f"{f.source}: {f.cause}" if f.cause else "", f.detail)
            for check, f in self.findings.items()
        ]
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        table = ["  ".join([*map(str.ljust, row, widths), safe(row[3])]).rstrip() for row in rows]
        notes = [safe(f"Note: {note}") for note in self.notes]
        return [*map(safe, head), "", *table, "", *notes, self._verdict()]

    def _verdict(self) -> str:
        def checks(result: Result) -> str:
            return ", ".join(check for check, f in self.findings.items() if f.result == result)

        sentences = [f"Failed: {checks('failed')}." if checks("failed") else "Nothing is broken."]
        if checks("lacks"):
            sentences.append(f"Not available: {checks('lacks')}.")
        if checks("weak"):
            sentences.append(f"The server worked, but the model did poorly at: {checks('weak')}.")
        return " ".join(sentences)


def version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "missing"


def safe(text: str) -> str:
    """One line with no key, no control character, and not the name of the user's home folder."""
    if len(home := str(Path("~").expanduser())) > 1:
        text = re.sub(rf"(?<![\w/.]){re.escape(home)}(?=/)", "~", text)
    return visible(" ".join(redact(text).split()))
