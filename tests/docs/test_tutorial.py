"""The tutorial, followed as it is written: its files, its edits, its commands and their output."""

import os
import re
import shlex
from pathlib import Path
from tempfile import TemporaryFile
from unittest.mock import patch

import pytest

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


def rabbet(arguments):
    """The command's exit status, and both of its outputs as a terminal would mix them."""
    with Path(os.devnull).open() as nothing, TemporaryFile("w+", encoding="utf-8") as screen:
        streams = patch.multiple("sys", stdin=nothing, stdout=screen, stderr=screen)
        with streams, pytest.raises(SystemExit) as ended:
            app(arguments, prog_name="rabbet")
        screen.seek(0)
        return ended.value.code, screen.read()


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
        status, printed = rabbet([self.run if word == "RUN" else word for word in words])
        self.statuses.append(status)
        self.run = self.run or next(iter(re.findall(RUN_ID, printed)), None)
        return printed


def test_the_tutorial_does_what_it_shows(serve):
    entries = ["Opening an empty file no longer crashes the program.", "Empty files now open."]
    server = serve([submit({"kind": "fix"}), *(submit({"entry": entry}) for entry in entries)])
    reader = Reader()
    for block in blocks(ROOT / "docs/tutorial.md"):
        reader.follow(block)
    assert [status for status in reader.statuses if status] == [2, 3, 3]
    assert len(server.requests) == 3 and "at most five words" in str(server.requests[2])
