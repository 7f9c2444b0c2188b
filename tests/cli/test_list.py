"""`rabbet list`, and the progress of a large map."""

import json
import os
from pathlib import Path

from click.testing import CliRunner

from rabbet import load_flow
from rabbet.cli.app import app
from rabbet.cli.render.live_tree import LiveTree
from rabbet.cli.render.progress import Progress

HALVE = '''
print("imported")

@tool
def halve(number: int) -> int:
    """Halve it."""
    if number == 150:
        raise ValueError("not that one")
    return number // 2
'''


def test_the_list_says_where_each_name_comes_from(project):
    project.flow("- { id: one, agent: a }", name="triage")
    project.write(".rabbet/flows/bad.md", "No frontmatter.")
    project.tools(HALVE)
    project.write(".rabbet/tools/another.py", "from .own import halve")
    project.write(".rabbet/tools/broken.py", "import nothing_of_the_kind")
    mine = Path(os.environ["XDG_CONFIG_HOME"], "rabbet/agents/file.md")
    mine.parent.mkdir(parents=True)
    mine.write_text("---\nname: mine\ndescription: My own\ntools: []\n---\nHelp.")

    document = json.loads(CliRunner().invoke(app, ["list", "--json"]).stdout)
    flows, agents, tools = ({it["name"]: it for it in each} for each in document.values())
    assert (flows["triage"]["origin"], flows["triage"]["description"]) == ("project", "A flow")
    assert [Path(path).parts[-3] for path in flows["triage"]["hides"]] == ["shipped"]
    assert (flows["debate"]["origin"], "not-a-flow" in flows["bad"]["fault"]) == ("shipped", True)
    assert list(agents["mine"].values()) == ["mine", "user", str(mine), "My own"]
    assert tools["halve"]["path"].endswith("own.py")
    assert tools["bash"]["origin"] == "built-in"
    assert "nothing_of_the_kind" in tools["broken.py"]["fault"]

    lines = [" ".join(line.split()) for line in CliRunner().invoke(app, "list").stdout.split("\n")]
    assert "flow triage .rabbet/flows/triage.md (hides 1) A flow" in lines
    assert "tool halve .rabbet/tools/own.py Halve it." in lines


async def test_a_large_map_is_a_count_with_its_failures(project, capsys):
    project.tools(HALVE)
    inner = "{ id: half, tool: halve, args: { number: item } }"
    project.flow(f"- {{ id: each, map-from: input, max: 500, do: [{inner}] }}", input="[integer]")
    for progress in (Progress(), LiveTree()):
        with progress.shown():
            await load_flow("main").run(list(range(1, 201)))
        shown = capsys.readouterr().err
        assert "200 items, 199 visits done, 1 failed" in shown
        assert "not that one" in shown
        assert ("[10]/half" in shown, "[11]/half" in shown) == (True, False)
