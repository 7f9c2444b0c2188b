"""How large a file may be. Sizes and depths count as if aliases were written out."""

from rabbet.values.notation import MAX_NESTING

MAX_BYTES = 1 << 20
MAX_NODES = 5000
MAX_BLOCKS = MAX_NESTING
"""Blocks inside one another, through called flows too."""

MAX_YAML_DEPTH = 4 * MAX_BLOCKS + 2 * MAX_NESTING + 8
"""Room for the deepest flow: a choice takes four levels of YAML, and a JSON Schema object two."""

TOO_LONG = "the file is larger than 1 MB; split it, or pass long material as input"
TOO_MANY = f"the flow has more than {MAX_NODES:,} nodes; use `map`, or move some to a called flow"
TOO_DEEP = f"this nests more than {MAX_NESTING} levels deep; flatten it"
