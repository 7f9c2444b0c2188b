"""`rabbet init`: making a `.rabbet/` folder to start from."""

from pathlib import Path

import click

from rabbet.cli.errors import command
from rabbet.cli.render.output import say, show

_STARTER = Path(__file__).parents[2] / "starter"


@command
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(folder: Path) -> None:
    """Make a .rabbet/ folder with a first flow, agent and tool."""
    for source in sorted(path for path in _STARTER.glob("*/*") if path.is_file()):
        target = folder / ".rabbet" / source.relative_to(_STARTER)
        if target.exists():
            show(f"kept     {target}")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source.read_bytes())
        show(f"created  {target}")
    say(
        '\nNext:\n  rabbet check\n  rabbet run hello --dry-run\n  rabbet run hello "I got the job!"'
    )
