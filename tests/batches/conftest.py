import csv
import json

import pytest

import rabbet


@pytest.fixture
def go(project):
    """Write a table if one is given, run a batch on it, and give the batch and its output."""

    def run(program, text=None, table="in.csv", out="out.csv", **options):
        if text is not None:
            project.write(table, text)
        batch = rabbet.batch_sync(program, table, out, **options)
        with (project.path / out).open(encoding="utf-8-sig", newline="") as file:
            if not out.endswith(".csv"):
                return batch, list(map(json.loads, file))
            delimiter = file.readline().partition("status")[2][0]
            file.seek(0)
            return batch, list(csv.DictReader(file, delimiter=delimiter))

    return run
