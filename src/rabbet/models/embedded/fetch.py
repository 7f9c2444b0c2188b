"""Downloading a repo's GGUF files or, if it has none, converting its weights to GGUF."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rabbet.models.embedded.convert import bert, llama, write_gguf
from rabbet.models.embedded.hub import Revision, explained_errors
from rabbet.models.embedded.notices import Notify, Purpose, Stage, Unusable
from rabbet.models.embedded.source import Repo

_PREFERRED = ("Q4_K_M", "Q4_0", "Q5_K_M", "Q8_0")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def fetch(repo: Repo, purpose: Purpose, scratch: Path, notify: Notify) -> list[Path]:
    with explained_errors():
        revision = Revision(repo.id, scratch)
        if names := _choose_gguf(revision.files, repo.quantisation):
            return revision.download(names, notify)
        with _unless_malformed():
            plan = llama.plan(revision) if purpose == "chat" else bert.plan(revision)
        shards = revision.download(plan.shards, notify)
    notify(Stage("Converting it to GGUF", sum(shard.stat().st_size for shard in shards)))
    target = revision.folder / "model.gguf"
    with _unless_malformed():
        write_gguf(plan, revision.folder, target, notify)
    return [target]


@contextmanager
def _unless_malformed() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, struct.error) as error:
        raise Unusable(
            f"its config, tokenizer or weights are damaged or unusual ({error!r:.200}): "
            "name a repo with its GGUF files"
        ) from None


def _choose_gguf(files: list[str], wanted: str | None) -> list[str]:
    """Choose one model's files. A vision projector (`mmproj`) is not a model, so it is skipped."""
    names = sorted(name for name in files if name.endswith(".gguf") and "mmproj" not in name)
    matches = [
        name
        for quantisation in ((wanted,) if wanted else _PREFERRED)
        for name in names
        if re.search(rf"(?i)(?<![a-z0-9]){quantisation}\b", name)
    ]
    if wanted and not matches:
        raise Unusable(f"no GGUF file is {wanted}; the repo has {', '.join(names) or 'none'}")
    candidates = matches or names
    return [name for name in names if _PART.sub("", name) == _PART.sub("", candidates[0])]
