"""The command that lists what can be named from here."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from rabbet.cli.errors import command
from rabbet.cli.options import AS_JSON
from rabbet.cli.render.output import show, show_json
from rabbet.values.display import brief


@command
@AS_JSON
def list_all(as_json: bool) -> None:
    """List the flows, agents and tools in reach, and where each comes from."""
    from rabbet.runtime.catalogue.listing import in_reach

    here = Path.cwd()
    with redirect_stdout(sys.stderr):  # The files in `tools/` are imported, and may print.
        found = in_reach(here)
    if as_json:
        return show_json({kind: [it.to_dict() for it in each] for kind, each in found.items()})
    rows = [("KIND", "NAME", "FROM", "ABOUT")]
    for kind, entries in found.items():
        for entry in entries:
            is_own = entry.path and entry.origin != "shipped"
            place = str(entry.path).removeprefix(f"{here}/") if is_own else entry.origin
            place += f" (hides {len(entry.hides)})" if entry.hides else ""
            about = f"broken: {entry.fault}" if entry.fault else brief(entry.description, 60)
            rows.append((kind[:-1], brief(entry.name), brief(place, 200), brief(about, 400)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return show("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
