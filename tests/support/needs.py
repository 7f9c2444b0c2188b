"""What to do when a test needs something that this machine lacks."""

import os
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
SHARED = PROJECT.parent / "shared"


def missing(reason):
    """Skip on a user's machine; fail in CI, which installs everything."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
