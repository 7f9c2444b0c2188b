"""`value` nodes, `when` and arguments in real runs."""

from rabbet import runtime
from rabbet.cli.render.traces import trace_dict, trace_text
from rabbet.store import open_store
from tests.support.project import ByNode
from tests.support.server import submit

TOOLS = '''
    @tool
    def book(total: int, tries: int, ledger: str, memo: str = "none") -> str:
        """Book."""
        if total < 0:
            raise ValueError("negative")
        return f"{total} {tries} {ledger} {memo}"
'''
ARGS = """tries: 3, ledger: "'2026'" """


async def test_values_and_skipped_nodes_are_kept_across_a_wait_and_shown(project, serve, engine):
    project.tools(TOOLS)
    project.flow(f"""
        - {{ id: limit, value: size(input) * 50 }}
        - {{ id: never, when: limit.output < 0, map: [x], do: [{{ id: inner, agent: a }}] }}
        - {{ id: read, agent: a, output: {{ cents: [integer], memo?: string }} }}
        - id: large
          value: read.output.cents.filter(c, c > limit.output)
        - {{ id: sure, ask: Book?, confirm: true, when: size(large.output) > 0 }}
        - id: book
          tool: book
          args: {{ total: large.output.sum(), {ARGS}, memo: read.output.memo }}
        - {{ id: result, value: {{ booked: book, never: never, limit: limit }} }}
    """)
    serve(model := ByNode(read=submit({"cents": [5, 200, 300]})))
    parked = await engine.run(ask="park")
    run = await engine.answer(parked.id, "yes")
    assert run.output == {"booked": "500 3 2026 none", "limit": 100}
    assert model.asked == {"read": 1} and run.failed_visits == 0

    trace = await open_store().trace(run.id)
    visits = {each["visit"]: each for each in trace_dict(trace)["visits"]}
    assert list(visits) == ["limit", "never", "read", "large", "sure", "book", "result"]
    assert (visits["limit"]["output"], visits["never"]["status"]) == (100, "skipped")
    text = trace_text(trace, whole=False)
    assert "never  (map, skipped" in text and "--- limit\ngave: 100" in text


async def test_a_run_that_is_done_says_how_many_visits_failed(project, engine):
    project.tools(TOOLS)
    project.flow(f"""
        - {{ id: lost, value: string(1 / 0), on-fail: continue }}
        - {{ id: memo, tool: book, on-fail: continue, args: {{ total: 1, {ARGS}, memo: lost }} }}
        - id: rows
          map-from: [1, -1, -2]
          max: 3
          on-fail: continue
          do: [{{ id: row, tool: book, retry: 1, args: {{ total: item, {ARGS} }} }}]
    """)
    run = await engine.run()
    assert (run.status, run.failed_visits, run.to_dict()["failedVisits"]) == ("done", 4, 4)
    assert (await engine.resume(run.id)).failed_visits == 4
    assert "done, but 4 visits failed" in trace_text(await open_store().trace(run.id), whole=False)


async def test_decimals_and_dates_are_computed_with(project, engine):
    project.flow(
        """
        - id: v
          value: { gross: input.net * 1.19, due: input.day + duration('30d') }
        """,
        input="{ net: decimal, day: date }",
    )
    run = await engine.run({"net": "0.10", "day": "2031-01-31"})
    assert run.output == {"gross": "0.1190", "due": "2031-03-02"}


async def test_an_invoice_goes_from_a_file_through_a_class_to_a_tool(project, serve, engine):
    project.tools('''
        from decimal import Decimal
        from pydantic import BaseModel

        class Line(BaseModel):
            text: str
            cents: int

        class Invoice(BaseModel):
            lines: list[Line]
            total: Decimal

        @tool
        def book(invoice: Invoice, tries: int, ledger: str) -> str:
            """Book."""
            return f"{invoice.total!r} {tries + 1} {ledger}"
    ''')
    project.flow(
        f"""
        - {{ id: read, agent: a, reads: [input.scan], output: Invoice, thinking: low }}
        - id: large
          value: read.output.lines.filter(l, l.cents > 10000).map(l, l.text)
        - id: book
          tool: book
          when: size(large.output) == 0
          args: {{ invoice: read, {ARGS} }}
        - id: result
          value: {{ total: read.output.total, large: large.output, booked: book }}
        """,
        input="{ scan: file, due?: date }",
    )
    invoices = [{"lines": [{"text": "oak", "cents": n}], "total": "12.50"} for n in (1, 10001)]
    serve(ByNode(read=list(map(submit, invoices))))
    input = {"scan": project.write("scan.txt", "Oak")}
    assert [(await engine.run(input)).output for _ in invoices] == [
        {"total": "12.50", "large": [], "booked": "Decimal('12.50') 4 2026"},
        {"total": "12.50", "large": ["oak"]},
    ]


async def test_a_rerun_follows_what_a_value_passes_on(project, serve, engine):
    project.flow("""
        - { id: count, agent: a, output: integer }
        - { id: twice, value: { n: count.output * 2 } }
        - { id: tell, agent: a, reads: [twice] }
        - { id: apart, agent: a }
    """)
    serve(ByNode(count=submit(2)))
    first = await engine.run()
    for start, reused in [("count", ("apart",)), ("twice", ("count", "apart"))]:
        assert (await runtime.rerun(first.id, start=start)).reused == reused
