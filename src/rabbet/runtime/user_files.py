"""Telling the user's own source files from Rabbet's, Python's and those of installed libraries."""

import os
import sysconfig
from pathlib import Path

RABBET = f"{Path(__file__).parents[1]}{os.sep}"
_OTHERS = (RABBET, sysconfig.get_path("stdlib") + os.sep, "<frozen")


def is_users(file: str) -> bool:
    return not (file.startswith(_OTHERS) or "site-packages" in file or "dist-packages" in file)
