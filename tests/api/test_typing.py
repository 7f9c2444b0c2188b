"""What a user's type checker sees. In both, a `type: ignore` that hides no error is an error."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import rabbet

HERE = Path(__file__).parent
PROGRAMS = sorted(HERE.glob("typed_*.py"))
SOURCE = str(Path(rabbet.__file__).parents[1])


def check(*command, folder, **variables):
    checked = subprocess.run(
        [sys.executable, "-m", *command],
        cwd=folder,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
    return checked.stdout


def test_mypy_infers_types_and_refuses_wrong_arguments():
    command = ("mypy", "--strict", "--follow-imports=silent", *PROGRAMS)
    check(*command, folder=HERE.parents[1], MYPYPATH=SOURCE)


def test_pyright_infers_types_and_refuses_wrong_arguments(tmp_path):
    for program in PROGRAMS:
        shutil.copy(program, tmp_path)
    settings = {"extraPaths": [SOURCE], "reportUnnecessaryTypeIgnoreComment": "error"}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    command = ("pyright", "--outputjson", "--pythonpath", sys.executable)
    # The variable keeps Pyright's launcher from asking the network for a newer version.
    report = check(*command, folder=tmp_path, PYRIGHT_PYTHON_IGNORE_WARNINGS="1")
    assert json.loads(report)["summary"]["filesAnalyzed"] == len(PROGRAMS)


def test_the_annotations_work_when_the_programs_run():
    program = runpy.run_path(str(HERE / "typed_program.py"))
    assert program["finished"].output == program["Order"](1)
    assert rabbet.Agent[int]("a", output=int).name == rabbet.Agent[int, str]("a").name
    assert runpy.run_path(str(HERE / "typed_workflow.py"))["any_arguments"].name == "both"
