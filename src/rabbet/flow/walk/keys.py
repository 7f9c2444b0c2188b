"""Reading the keys of visits and turns.

A visit's key is `PATH@ATTEMPT`. The walker's own visits have `:diff`, `:open` or `:land` after the
path. A delegate's turn has its caller's key, `>`, and the call's place.
"""


def visit_of(key: str) -> str:
    """The key of the visit that a turn is part of."""
    return key.partition(">")[0]


def path_of(key: str) -> str:
    return key.rpartition("@")[0]


def is_a_nodes(key: str) -> bool:
    return not path_of(key).endswith((":diff", ":open", ":land"))
