"""The tutorial, followed as it is written: its files, its edits, its commands and their output."""

import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from rabbet.cli.app import app
from tests.support.pages import ROOT, blocks
from tests.support.server import submit

RUN_ID = r"\b[0-9a-f]{16}\b"


def pattern_of(shown):
    """`…` stands for the rest of a line or, alone, for any lines. `RUN` stands for a run's id."""
    lines = (
        "(?:.*\n)*" if line == "…" else re.escape(line).replace("…", ".*") + "\n"
        for line in shown.splitlines()
    )
    return "".join(lines).replace("RUN", RUN_ID)


class Reader:
    def __init__(self):
        self.run = None
        self.statuses = []

    def follow(self, block):
        if block.language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.M):
                printed = self.type(command)
                assert re.fullmatch(pattern_of(shown), printed), f"$ {command}\n{printed}"
        elif block.language == "diff":
            old, new = (line[1:] for line in block.text.splitlines())
            text = Path(block.file).read_text()
            assert text.count(old) == 1
            Path(block.file).write_text(text.replace(old, new))
        elif block.file:
            Path(block.file).write_text(block.text)

    def type(self, command):
        program, *words = shlex.split(command)
        if program == "cat":
            return Path(*words).read_text()
        assert program == "rabbet"
        ran = CliRunner().invoke(app, [self.run if word == "RUN" else word for word in words])
        self.statuses.append(ran.exit_code)
        self.run = self.run or next(iter(re.findall(RUN_ID, ran.output)), None)
        return ran.output


def test_the_tutorial_does_what_it_shows(serve):
    entries = ["Opening an empty file no longer crashes the program.", "Empty files now open."]
    server = serve([submit({"kind": "fix"}), *(submit({"entry": entry}) for entry in entries)])
    reader = Reader()
    for block in blocks(ROOT / "docs/tutorial.md"):
        reader.follow(block)
    assert [status for status in reader.statuses if status] == [2, 3, 3]
    assert len(server.requests) == 3 and "at most five words" in str(server.requests[2])
