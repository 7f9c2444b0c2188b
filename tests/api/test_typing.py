"""What a user's type checker sees. Pyright agrees on `typed_program.py`, but is not run here."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import rabbet

PROGRAM = Path(__file__).with_name("typed_program.py")


def test_mypy_infers_outputs_and_refuses_wrong_deps():
    """With `--strict`, a `type: ignore` that hides no error is itself an error."""
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", str(PROGRAM)],
        cwd=PROGRAM.parents[2],
        env={**os.environ, "MYPYPATH": str(Path(rabbet.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_the_annotations_work_when_the_program_runs():
    program = runpy.run_path(str(PROGRAM))
    assert program["finished"].output == program["Order"](1)
    assert rabbet.Agent[int]("a", output=int).name == rabbet.Agent[int, str]("a").name
