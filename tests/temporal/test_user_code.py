"""Which folder a worker takes a Python tool from."""

import shutil

from msgspec.structs import replace

from rabbet.runtime.catalogue import Catalogue
from rabbet.temporal.worker.user_code import UserCode

TOOL = 'from rabbet import tool\n@tool\ndef where() -> str:\n    "Where."\n    return "{}"\n'


def test_the_order_of_a_workers_roots(project, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.path / "config"))  # A worker in its home.
    (link := tmp_path / "link").symlink_to(project.path)
    order = ["../given", "team", ".rabbet", ".pi", ".", "config/rabbet"]
    for root in [*order, "../far"]:
        project.write(f"{root}/tools/own.py", TOOL.format(root))
    flow = project.flow("- { id: one, tool: where }")
    _, snapshot = Catalogue.around(flow, project.path).flow(flow)
    launchers = (tmp_path / "far", project.path / "config/rabbet", link / "team")
    snapshot = replace(snapshot, roots=tuple(map(str, launchers)))
    toolbox = UserCode([tmp_path / "given"], project.path)

    for root in order:
        assert toolbox.team(snapshot, None, project.path).python_tool("where")() == root
        shutil.rmtree(project.path / root / "tools")
