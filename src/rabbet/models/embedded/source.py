"""Parsing the name after `local/` as either a GGUF file or a Hugging Face repo."""

import re
from pathlib import Path

from msgspec import Struct

from rabbet.models.model import ModelUnavailable

_REPO = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w+))?", re.ASCII)


class Repo(Struct, frozen=True):
    id: str
    quantisation: str | None = None

    def __str__(self) -> str:
        return f"{self.id}:{self.quantisation}" if self.quantisation else self.id


def locate(name: str) -> Repo | Path:
    if name.lower().endswith(".gguf"):
        return _gguf_file(Path(name).expanduser().absolute())
    if repo := _REPO.fullmatch(name):
        return Repo(*repo.groups())
    raise ModelUnavailable(
        f"local/{name} names no model: write local/OWNER/REPO or local/PATH.gguf"
    )


def _gguf_file(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise ModelUnavailable(
            f"cannot read the model file {path} ({error.strerror}): check the path; "
            "an absolute one has two slashes, as in local//models/small.gguf"
        ) from None
    if magic != b"GGUF":
        raise ModelUnavailable(f"{path} is not a GGUF file: download it again")
    return path
