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
            rows = csv.DictReader(file) if out.endswith(".csv") else map(json.loads, file)
            return batch, list(rows)

    return run
