"""Turning a store that was just made into a fixture, and a fixture into a store to run on."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import rabbet

FOLDER = Path(__file__).parent
PROJECT = "/project"
NOBODY = '{"host":"gone","pid":1,"space":"","born":""}'


def save_fixture(store, project, name):
    """Keep nothing of the machine: not its paths, nor the processes that held leases."""
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        # A failure's message may have the project's path in its middle.
        db.execute("UPDATE facts SET body = replace(body, ?, ?)", [str(project), PROJECT])
        _move(db, os.environ["XDG_CONFIG_HOME"], "/config")
        _move(db, rabbet.__path__[0], "/installed/rabbet")
        db.execute("UPDATE leases SET holder = ?, expires = 0", [NOBODY])
        db.execute("PRAGMA journal_mode = DELETE")
        db.execute("PRAGMA page_size = 1024")
        db.execute("VACUUM INTO ?", [str(FOLDER / name)])  # It refuses to overwrite a fixture.


def copy_fixture(name, project):
    """A copy whose runs were launched in the folder `project`."""
    copy = shutil.copy(FOLDER / name, project)
    with closing(sqlite3.connect(copy, isolation_level=None)) as db:
        _move(db, PROJECT, str(project))
    return copy


def _move(db, old, new):
    db.execute("UPDATE facts SET body = replace(body, ?, ?)", [f'"{old}', f'"{new}'])
