"""Reads the forms that pages post, and sends the browser on after one."""

from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response

LARGEST_FORM = 10 * 2**20
_MOST_FIELDS = 1000


async def read_form(request: Request) -> dict[str, str]:
    """Starlette's own `form` needs a further package, even for a form that is URL-encoded."""
    kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if kind != "application/x-www-form-urlencoded":
        raise HTTPException(400, "Send the form as application/x-www-form-urlencoded.")
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > LARGEST_FORM:
                raise HTTPException(413, f"A form is at most {LARGEST_FORM:,} bytes.\n")
        fields = parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=_MOST_FIELDS)
    except (ValueError, ClientDisconnect) as error:
        raise HTTPException(400, f"The form cannot be read: {error}") from None
    # A browser sends every line break as CRLF.
    return {name: value.replace("\r\n", "\n") for name, value in fields}


def go_to(request: Request, url: str) -> Response:
    """A page's script cannot read where a redirect leads, so it is told in a header."""
    if "Rabbet-Script" in request.headers:
        return Response(status_code=204, headers={"Rabbet-Location": url})
    return RedirectResponse(url, 303)
