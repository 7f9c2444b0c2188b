"""The environment for child processes: our own, without keys, tokens and the store's address."""

import os

from rabbet.models import provider_key_variables

# Git sets these when it runs a hook. A child that inherited them would use the wrong repository.
_GIT_LOCATION = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


def child_environment() -> dict[str, str]:
    withheld = {"RABBET_STORE", "RABBET_SERVE_TOKEN", *_GIT_LOCATION, *provider_key_variables()}
    return {
        name: value
        for name, value in os.environ.items()
        if name not in withheld and not name.upper().endswith("_API_KEY")
    }
