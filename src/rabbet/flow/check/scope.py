"""Which names are visible from a spot in a flow."""

from collections.abc import Iterator

from rabbet.flow.read.drafts import Draft, Spot


def ended(name: str, spot: Spot) -> Draft | None:
    """The node of that id, if it has ended earlier in this or an enclosing sequence."""
    for each in spot.outward():
        if (node := each.sequence.by_id.get(name)) and node.spot.index < each.index:
            return node
    return None


def enclosing(name: str, spot: Spot) -> Draft | None:
    return next((block for block in spot.blocks() if block.id == name), None)


def innermost_map(spot: Spot) -> Draft | None:
    return next((block for block in spot.blocks() if block.kind == "map"), None)


def lends(block: Draft) -> list[str]:
    """What can follow a block's id inside it."""
    if block.kind == "loop":
        return ["previous", *(key for key in ("carry", "ledger") if key in block.keys)]
    return ["ledger"] if block.kind == "map" and "ledger" in block.keys else []


def visible(spot: Spot) -> Iterator[str]:
    yield from ("input", "diff", "item") if innermost_map(spot) else ("input", "diff")
    yield from (block.id for block in spot.blocks() if lends(block))
    for each in spot.outward():
        yield from (node.id for node in each.sequence.nodes[: each.index] if node.id)


def why_unseen(name: str, node: Draft | None, spot: Spot) -> str | None:
    """For a name that means something elsewhere in the flow. `node` has it as its id."""
    if name == "item":
        return "`item` is visible only inside a map's `do`; read the list itself here"
    if node is None:
        return None
    blocks = spot.blocks()
    if node in blocks:
        cure = f"read {' or '.join(f'`{name}.{part}`' for part in lends(node))}"
        return f"`{name}` has not ended here; {cure if lends(node) else 'read it after the block'}"
    owner = node.spot.sequence.owner
    if owner in blocks and owner and owner.kind == "loop":
        return f"`{name}` has not ended yet; read `{owner.id}.previous.{name}` for its last ending"
    if any(each.sequence is node.spot.sequence for each in spot.outward()):
        return f"`{name}` has not ended yet; move it earlier, or read it later"
    closed = next((b for b in reversed(node.spot.blocks()) if b not in blocks), None)
    if closed is None:
        return f"`{name}` is in another branch; read it after the block, through the block's output"
    return f"`{name}` is inside `{closed.id}`; once that has ended, go through `{closed.id}.output`"
