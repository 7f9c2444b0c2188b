"""Tables as an office has them, and an output that opens in the same spreadsheet."""

import re

import pytest
from click.testing import CliRunner

import rabbet
from rabbet import FlowFaults, Refused
from rabbet.cli.app import app

ECHO = "- { id: echo, value: input }"


def faults(go, text, **options):
    with pytest.raises(FlowFaults) as raised:
        go("main", text, **options)
    return [fault.message for fault in raised.value.faults]


def test_each_bad_cell_of_a_row_is_named_by_its_column(go, project):
    project.flow(ECHO, input="{ amount: decimal, due_date: date, kind: a | b }")
    found = faults(go, "Amount,Due date,Kind\nten,soon,c\nten,,a\n1,,a\n")
    columns = [re.match("column `(.*?)`", message)[1] for message in found]
    assert columns == ["Amount", "Due date", "Kind", "Amount", "Due date", "Due date"]
    assert "is empty" in found[-1]


@pytest.mark.parametrize(
    ("cells", "read"),
    [
        ("01.02.2026 31.12.2026", "2026-02-01 2026-12-31"),
        ("1/2/2026 12/31/2026", "2026-01-02 2026-12-31"),
        ("3/3/2026 2026-01-02", "2026-03-03 2026-01-02"),
    ],
)
def test_a_date_that_cannot_be_misread_is_read(go, project, cells, read):
    project.flow(ECHO, input="{ due: date }")
    rows = go("main", "\n".join(["due", *cells.split()]))[1]
    assert [row["output.due"] for row in rows] == read.split()


def test_an_ambiguous_date_is_refused_with_why(go, project):
    project.flow(ECHO, input="{ due: date }")
    [alone] = faults(go, "due\n01.02.2026\n")
    assert alone.endswith("no other row shows which: write 2026-02-01 or 2026-01-02")
    [mixed] = faults(go, "due\n1/2/2026\n13/1/2026\n1/13/2026\n")
    assert "has both" in mixed
    assert len(faults(go, "due\n31.02.2026\n13.13.2026\n0.1.2026\n")) == 3


def test_the_output_is_written_as_the_table_was(project):
    value = "{ sums: { net: input.net, rate: input.rate }, note: input.note }"
    input = "{ net: decimal, rate: number, note: string }"
    project.flow(f"- {{ id: echo, value: {value} }}", input=input)
    project.write("in.csv", "\ufeffnet;rate;note\n-1.234,50;0,000075;1.5\n")
    rabbet.batch_sync("main", "in.csv", "out.csv")
    header, row = project.read("out.csv").splitlines()
    assert header.startswith("\ufeffnet;rate;note;status;output.sums.net;output.sums.rate;")
    assert row.split(";")[3:7] == ["done", "-1234,50", "0,000075", "1.5"]


def test_a_field_can_be_set_for_every_row(go, project):
    project.flow("- { id: it, value: input.limit }", input="{ scan: file, limit: decimal }")
    project.write("in/a.txt", "a")
    said = CliRunner().invoke(app, "batch main in --out out.csv --set limit=1,50")
    assert (said.exit_code, "a.txt,done,1.50," in project.read("out.csv")) == (0, True)
    assert go("main", "scan\nin/a.txt\n", inputs={"limit": "2"})[1][0]["output"] == "2"
    assert "keep one" in faults(go, "scan,limit\nin/a.txt,1\n", inputs={"limit": "2"})[0]
    for inputs in ({"limt": "2"}, {"limit": "two"}):
        with pytest.raises(Refused, match="lim"):
            go("main", inputs=inputs)


def test_a_parked_row_gives_its_question_or_its_time(project):
    ask = "- { id: sure, when: input.n > 1, ask: 'Pay?', options: [pay, hold] }\n"
    project.flow(ask + "- { id: pause, wait: 3d }", input="{ n: integer }")
    project.write("in.csv", "n\n1\n")
    said = CliRunner().invoke(app, "batch main in.csv --out out.csv").stderr
    assert ("timer: 1 row" in said, "Answer each" in said) == (True, False)
    project.write("in.csv", "n\n1\n2\n")
    assert "person: 1 row" in CliRunner().invoke(app, "batch main in.csv --out out.csv").stderr
    assert re.search(r"timer at pause: due 2\d{3}-", project.read("out.csv"))
    assert "question at sure: Pay? (pay, hold)" in project.read("out.csv")
