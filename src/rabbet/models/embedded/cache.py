"""The on-disk cache of models in the GGUF format, which llama.cpp loads.

A model is built in a temporary folder that is renamed when it is complete. So a model's folder that
exists can be used without the lock or the network.
"""

import os
import shutil
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from rabbet.models.embedded.notices import Notify, Purpose, Stage
from rabbet.models.embedded.source import Repo


def cached_gguf(repo: Repo, purpose: Purpose, notify: Notify) -> Path:
    root = Path(os.environ.get("RABBET_CACHE") or user_cache_path("rabbet")).expanduser()
    home = root / purpose / str(repo).replace("/", "--").replace(":", "--")
    if not _first_gguf(home):
        home.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{home}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            notify(Stage(f"Waiting for another process that is fetching {repo}"))
            lock.acquire()
        try:
            if not _first_gguf(home):
                _populate(home, repo, purpose, notify)
        finally:
            lock.release()
    path = _first_gguf(home)
    assert path
    return path


def _first_gguf(home: Path) -> Path | None:
    """The model's file. If it is split, this is the first part, and llama.cpp finds the rest."""
    return min(home.glob("*.gguf"), default=None)


def _populate(home: Path, repo: Repo, purpose: Purpose, notify: Notify) -> None:
    from rabbet.models.embedded.fetch import fetch

    scratch = Path(f"{home}.partial")
    whole = scratch / "whole"
    files = fetch(repo, purpose, scratch, notify)
    whole.mkdir(exist_ok=True)
    for file in files:
        with file.open("rb") as written:
            os.fsync(written.fileno())
        file.replace(whole / file.name)
    whole.replace(home)
    shutil.rmtree(scratch)
