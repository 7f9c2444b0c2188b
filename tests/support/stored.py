"""What anyone who has the test's store can read in it."""

import os
from pathlib import Path


def stored_bytes():
    """The SQLite file and its write-ahead log, with deleted and overwritten rows too."""
    store = Path(os.environ["RABBET_STORE"])
    return b"".join(
        file.read_bytes() for file in store.parent.glob(f"{store.name}*") if file.is_file()
    )
