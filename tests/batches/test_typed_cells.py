"""A workflow's decimals, dates and paths are read from a table as a flow's are."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from rabbet import workflow
from rabbet.runtime.loading import input_from_text
from tests.batches.test_tables import faults_of


@dataclass
class Bill:
    total: Decimal
    due: date | None = None


@workflow
async def same(bill: Bill) -> Bill:
    return bill


@workflow
async def shown(
    fee: Decimal = Decimal(0),
    at: datetime | None = None,
    count: int | None = None,
    note: str | None = None,
    sizes: dict[str, int] | None = None,
) -> str:
    return " ".join(str(each) for each in (fee, at, count, note, sizes) if each)


@workflow
async def named(scan: Path) -> str:
    return f"{scan.parent.name}/{scan.name}"


def test_a_class_with_a_decimal_has_columns_in_and_out(go):
    _, [row] = go(same, 'total,due\n"1,234.50",2031/1/31\n')
    assert (row["output.total"], row["output.due"]) == ("1234.50", "2031-01-31")


def test_optional_parameters_are_read_by_their_types(go):
    cells = {
        "12,50;;;;": "12.50",
        ";2031/1/31 9:30;;;": "2031-01-31 09:30:00",
        ";2031-01-31;;;": "2031-01-31 00:00:00",
        ";2031-01-31 09:30:00-03;;;": "2031-01-31 09:30:00-03:00",
        ";2031-01-31 09:30:00.5 +0530;;;": "2031-01-31 09:30:00.500000+05:30",
        ";2031-01-31 09:30:00 UTC;;;": "2031-01-31 09:30:00+00:00",
        ";;3;;": "3",
        ";;;[urgent] call;": "[urgent] call",
        ';;;;"{""a"": 1}"': "{'a': 1}",
    }
    _, rows = go(shown, "\n".join(["fee;at;count;note;sizes", *cells]))
    assert [row["output"] for row in rows] == list(cells.values())


def test_what_a_spreadsheet_has_made_unclear_is_a_fault(go):
    faults = faults_of(go, shown, "fee;at;count\n1.234;;\n;45322.5;\n;;1,23457E+15\n")
    causes = ("thousands or decimals", "a date and time", "lost digits")
    assert all(cause in message for (_, message), cause in zip(faults, causes, strict=True))


def test_a_folders_file_is_a_workflows_path_and_an_edit_is_seen(go, project):
    project.write("scans/~$a.txt", "A lock")
    for text, ran in [("oak", 1), ("oak", 0), ("elm", 1)]:
        project.write("scans/a.txt", text)
        batch, rows = go(named, table="scans")
        assert (batch.ran, [row["output"] for row in rows]) == (ran, ["scans/a.txt"])


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_the_output_is_marked_as_utf8_if_the_table_is(go, project, mark):
    go(same, f"{mark}total\n1\n")
    assert project.read("out.csv").startswith(f"{mark}total,status")


async def test_a_typed_decimal_keeps_its_digits(project):
    long = "12345678901234567890.10"
    assert (await shown.run(input_from_text(shown, f'{{"fee": {long}}}'))).output == long
    assert str((await same.run(input_from_text(same, '{"total": 25.10}'))).output.total) == "25.10"
