"""The limits on a file's size, and the messages for going over them.

Sizes and depths are counted as if every YAML alias were written out in full.
"""

from rabbet.values.notation import MAX_NESTING

MAX_BYTES = 1 << 20
MAX_NODES = 5000
MAX_WAIT_DAYS = 3650
MAX_BLOCKS = MAX_NESTING
"""How deep blocks may nest, counting those in called flows too."""

MAX_YAML_DEPTH = 4 * MAX_BLOCKS + 2 * MAX_NESTING + 8
"""Room for the deepest flow: a choice takes four levels of YAML, and a JSON Schema object two."""

TOO_LONG = "the file is larger than 1 MB; split it, or pass long material as input"
TOO_MANY = f"the flow has more than {MAX_NODES:,} nodes; use `map`, or move some to a called flow"
TOO_DEEP = f"this nests more than {MAX_NESTING} levels deep; flatten it"
