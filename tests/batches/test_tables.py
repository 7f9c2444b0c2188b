"""What a batch reads, what it refuses, and what it writes."""

from dataclasses import dataclass
from typing import Literal

import pytest

import rabbet
from rabbet import Agent, FlowFaults, Refused, workflow
from rabbet.store import open_store
from tests.support.project import user_texts


@dataclass
class Address:
    city: str


@dataclass
class Lead:
    name: str
    seats: int
    plan: Literal["free", "pro"] = "free"
    address: Address | None = None


@workflow
async def same(lead: Lead) -> Lead:
    return lead


@workflow
async def echo(word: str) -> str:
    return word


@workflow
async def add(a: int, b: int = 10) -> int:
    return a + b


def faults_of(go, *arguments, **options):
    with pytest.raises(FlowFaults) as raised:
        go(*arguments, **options)
    return [(fault.line, fault.message) for fault in raised.value.faults]


def test_columns_are_fields_and_the_others_are_copied(go):
    text = (
        "\ufeffLeads\n\nID;Name;Seats;Plan;address.city;status\n007;Ann;3;PRO;Oslo;new\n8;Bo;1;;;\n"
    )
    batch, (ann, bo) = go(same, text)
    assert (batch.ok, batch.rows, batch.ran) == (True, 2, 2)
    assert ann == {
        "ID": "007",
        "Name": "Ann",
        "Seats": "3",
        "Plan": "PRO",
        "address.city": "Oslo",
        "input.status": "new",
        "status": "done",
        "output.name": "Ann",
        "output.seats": "3",
        "output.plan": "pro",
        "output.address.city": "Oslo",
        "error": "",
        "run": ann["run"],
        "tokens": "0",
        "cost": "0,0",
    }
    assert (bo["output.plan"], bo["output.address.city"]) == ("free", "")


def test_json_lines_in_and_out(go):
    text = '{"a": 1, "b": 2, "id": "x"}\n\n{"a": 5, "b": null}\n'
    _, rows = go(add, text, "in.jsonl", "out.jsonl")
    assert [(row["row"], row["input"], row["status"], row["output"]) for row in rows] == [
        (1, {"a": 1, "b": 2, "id": "x"}, "done", 3),
        (2, {"a": 5, "b": None}, "done", 15),
    ]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("word,text\nhi,no\n", None),
        ("text,input\nno,hi\n", None),
        ("text,category\nhi,no\n", None),
        ("question\nhi\n", None),
        ("input,My question\nno,hi\n", "my question"),
    ],
)
def test_the_column_of_an_input_without_fields(go, text, column):
    assert [row["output"] for row in go(echo, text, column=column)[1]] == ["hi"]


@pytest.mark.parametrize("text", ["Where is my card?\nIt is lost.\n", "a,b\n1,2\n", ""])
def test_no_column_is_guessed_and_no_row_is_taken_for_a_header(go, text):
    [(_, message)] = faults_of(go, echo, text)
    assert "--column" in message


async def test_all_faults_come_together_before_any_run(project):
    text = 'name,seats\nAnn,3\n"B\no",many\n,2\nCy,1,extra\nTotal\nDi,"1,000"\n'
    with pytest.raises(FlowFaults) as raised:
        await rabbet.batch(same, project.write("in.csv", text), "out.csv", limit=1)
    found = [(fault.line, fault.code) for fault in raised.value.faults]
    assert found == [
        *((3, "key-type"), (5, "input-mismatch"), (6, "table-syntax")),
        *((7, "table-syntax"), (8, "key-type")),
    ]
    assert not await open_store().runs()
    assert not (project.path / "out.csv").exists()


@pytest.mark.parametrize(
    ("table", "text", "line", "words"),
    [
        ("in.csv", "name\nAnn\nBo\n", 1, "no column is named `seats`"),
        ("in.csv", "name,seats,plann\nAnn,1,pro\n", 1, "did you mean `plan`"),
        ("in.csv", "name,seats,Seats\nAnn,1,2\n", 1, "give the same value"),
        ("in.csv", 'name,seats\nAnn,1\n"Bo,2\nCy,3\n', 3, "a quote"),
        ("in.csv", "name,seats\n", 1, "no rows"),
        ("in.jsonl", '{"name": "A", "seats": 1}\n[1]\n', 2, "one JSON object"),
        ("in.jsonl", '{"name": "A", "seats": "x"}\n', 1, "seats"),
    ],
)
def test_a_fault_has_its_line(go, table, text, line, words):
    [(at, message)] = faults_of(go, same, text, table)
    assert (at, words in message) == (line, True), message


def test_bad_bytes_have_a_line_and_faults_have_a_limit(go, project):
    (project.path / "in.csv").write_bytes(b"input\nok\ncaf\xe9\n")
    [(line, message)] = faults_of(go, echo)
    assert (line, "UTF-8" in message) == (3, True)
    assert len(faults_of(go, add, "a\n" + "x\n" * 5000)) == 1001


def test_formulas_stay_text_and_numbers_stay_numbers(go):
    cells = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "-12.5", "a=b"]
    _, rows = go(echo, "input,=note\n" + "".join(f"{cell},{cell}\n" for cell in cells))
    wanted = ["'=1+1", "'+cmd", "'-2+3", "'@SUM(A1)", "-12.5", "a=b"]
    for column in ("input", "'=note", "output"):
        assert [row[column] for row in rows] == wanted
    assert [row["output"] for row in go(echo, out="out.jsonl")[1]] == cells


@pytest.mark.parametrize("out", ["in.csv", "link.csv", "hard.csv", "no/out.csv", "out.xlsx"])
def test_an_output_that_cannot_be_used_is_refused(go, project, out):
    table = project.write("in.csv", "input\nhi\n")
    (project.path / "link.csv").symlink_to(table)
    (project.path / "hard.csv").hardlink_to(table)
    with pytest.raises(Refused):
        go(echo, out=out)
    assert table.read_text() == "input\nhi\n"


def test_a_folder_has_a_row_for_each_file(go, project, serve):
    server = serve(lambda request: "Read.")
    for name in ("b.txt", "a/c.md", ".hidden"):
        project.write(f"docs/{name}", f"Text of {name}\n")
    (picture := project.path / "docs/p.png").write_bytes(b"\x89PNG one")
    agent = Agent("reader")
    _, rows = go(agent, table="docs", concurrency=1)
    assert [row["file"] for row in rows] == ["a/c.md", "b.txt", "p.png"]
    first, _, last = (user_texts(request)[0] for request in server.requests)
    assert first == "Text of a/c.md"
    assert "image_url" in [part["type"] for part in last]

    picture.write_bytes(b"\x89PNG two")
    assert go(agent, table="docs")[0].ran == 1
    with pytest.raises(Refused, match="would become a row"):
        go(agent, table="docs", out="docs/out.csv")


@pytest.mark.parametrize(
    ("table", "text"),
    [
        ("in.csv", 'due;total;parts\n2031/1/2 00:00;1.234,50;"[0.10]"\n'),
        ("in.jsonl", '{"due": "2031-01-02", "total": 1234.50, "parts": [0.10], "other": 1.5}\n'),
    ],
)
async def test_dates_and_decimals_keep_their_digits(project, table, text):
    project.tools('@tool\ndef hello() -> str:\n    """Greet."""\n    return "hello"')
    type = "{ due: date, total: decimal, parts: [decimal] }"
    project.flow("- { id: hello, tool: hello }", input=type)
    await rabbet.batch("main", project.write(table, text), "out.csv")
    [run] = await open_store().runs()
    input = (await open_store().read(run.run))[0].fact.input
    assert input == {"due": "2031-01-02", "total": "1234.50", "parts": ["0.10"]}
    with pytest.raises(FlowFaults, match=r"in\.csv:2:.*day or the month first"):
        table = project.write("in.csv", "due,total,parts\n01/02/2031,1,[]\n")
        await rabbet.batch("main", table, "out.csv")


SIZE = "- { id: size, value: { bytes: input.scan.size, copies: input.copies } }"
SCAN = "{ scan: file, copies: integer = %d }"


def test_a_file_cell_is_relative_to_the_table_and_an_edited_file_is_a_changed_row(go, project):
    project.flow(SIZE, input=SCAN % 1)
    project.write("data/a.txt", "a")
    project.write("data/b.csv", "bb")
    _, rows = go("main", "scan,copies\na.txt,\nb.csv,3\n", "data/in.csv")
    assert [(row["output.bytes"], row["output.copies"]) for row in rows] == [("1", "1"), ("2", "3")]
    project.write("data/a.txt", "edited")
    batch, rows = go("main", table="data/in.csv")
    assert (batch.ran, rows[0]["output.bytes"]) == (1, "6")

    project.flow(SIZE, input=SCAN % 2)  # A new default is an edit of the program, not of the row.
    assert go("main", table="data/in.csv", edited="keep")[0].ran == 0
    assert go("main", table="data/in.csv")[1][0]["output.copies"] == "2"

    with pytest.raises(Refused, match="overwrite the input"):
        go("main", table="data/in.csv", out="data/b.csv")
    [(line, message)] = faults_of(go, "main", "scan\na.txt\ngone.pdf\n", "data/in.csv")
    assert (line, "does not exist" in message) == (3, True)


@pytest.mark.parametrize(("type", "file"), [("file", "input"), (SCAN % 1, "input.scan")])
def test_a_folders_files_are_read_as_files(go, project, type, file):
    project.flow(f"- {{ id: size, value: {file}.size }}", input=type)
    project.write("scans/data:a.txt", "a")
    (project.path / "scans/b.bin").write_bytes(b"\xff\0\xfe")
    assert [row["output"] for row in go("main", table="scans")[1]] == ["3", "1"]
    project.write("scans/b.bin", "edited")
    assert go("main", table="scans")[0].ran == 1


@pytest.mark.parametrize(("table", "text"), [("in.csv", "q\nhi\n"), ("in.jsonl", '{"q": "hi"}')])
def test_a_note_says_which_column_was_taken(go, table, text):
    assert go(echo, text, table)[0].notes == ("The input is the column `q`.",)
