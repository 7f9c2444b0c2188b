"""The table in docs/api.md lists every export, so that adding one is a decision."""

import re
import subprocess
import sys
from pathlib import Path

from tests.api import surface

PAGE = Path(__file__).parents[2] / "docs/api.md"


def test_the_exports_are_those_that_the_docs_list():
    rows = re.findall(r"^\| `(rabbet[\w.]*)` \|(.*)\|$", PAGE.read_text(), re.M)
    listed = {module: sorted(re.findall(r"`(\w+)`", names)) for module, names in rows}
    assert listed == surface.exports()


def test_importing_rabbet_loads_nothing_else():
    program = "import rabbet, sys; print(*sorted(m for m in sys.modules if 'rabbet' in m))"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert [name for name in loaded.split() if name.startswith("rabbet.")] == ["rabbet.lazy"]
