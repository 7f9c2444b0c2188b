"""The worker process, which fetches a model and serves it on loopback until its parent exits."""

import os
import secrets
import sys
import threading
from pathlib import Path
from typing import Any, cast

import msgspec

from rabbet.models.embedded.notices import Failed, Listening, Notice, Purpose, Unusable
from rabbet.models.embedded.source import Repo, locate

CONTEXT_TOKENS = 8192
_PROMPT_CACHE_MIB = 1024
_LOG_ERRORS_ONLY = 1


def main(purpose: Purpose, name: str) -> None:
    from rabbet.models.embedded.cache import cached_gguf

    # Only notices may reach the parent's pipe, whatever a library prints.
    pipe = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    def notify(notice: Notice) -> None:
        pipe.write(msgspec.json.encode(notice) + b"\n")

    source = locate(name)
    try:
        path = cached_gguf(source, purpose, notify) if isinstance(source, Repo) else source
    except (Unusable, OSError) as error:
        notify(Failed(str(error)))
        return
    key = secrets.token_urlsafe()
    server = _listen(path, purpose, key)
    notify(Listening(server.listening_address, key))
    threading.Event().wait()


def _exit_with_parent() -> None:
    """The parent never writes, so a read returns only once it is gone, however it died."""
    os.read(0, 1)
    os._exit(0)


def _listen(path: Path, purpose: Purpose, key: str) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = False
    params.verbosity = _LOG_ERRORS_ONLY
    params.warmup = False
    if purpose == "embedding":
        params.embedding = True
        params.n_ubatch = params.n_batch  # An encoder sees its whole input at once.
    else:
        params.n_ctx = CONTEXT_TOKENS
        params.cache_ram_mib = _PROMPT_CACHE_MIB
    return xllamacpp.Server(params)


if __name__ == "__main__":
    main(cast(Purpose, sys.argv[1]), sys.argv[2])
