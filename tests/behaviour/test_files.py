"""Files and classes, whichever engine drives the flow."""

from base64 import b64encode

from rabbet import runtime
from tests.support.server import calls

PDF = b"%PDF-1.4 an invoice"


async def test_a_run_has_its_file_after_the_original_is_gone(project, engine, serve):
    project.tools("""
        from decimal import Decimal
        from pydantic import BaseModel

        class Bill(BaseModel):
            total: Decimal

        @tool
        def book(bill: Bill, scan: pathlib.Path) -> str:
            return f"{bill.total!r} {scan.name} {scan.read_text()}"
    """)
    nodes = """
        - { id: go, ask: Go? }
        - { id: read, agent: a, reads: [input], output: Bill }
        - { id: book, tool: book, args: { bill: read, scan: input } }
    """
    project.flow(nodes, input="file")
    (scan := project.path / "a.pdf").write_bytes(PDF)
    served = serve([calls(("submit", '{"total": 12345678901234567890.10}'))])
    run = await engine.run(str(scan), ask="park")
    scan.unlink()
    run = await engine.answer(run.id, "yes")
    assert run.output == f"Decimal('12345678901234567890.10') a.pdf {PDF.decode()}"
    assert b64encode(PDF).decode() in str(served.requests[0]["messages"])
    assert (await runtime.rerun(run.id, ask="park")).output == run.output
