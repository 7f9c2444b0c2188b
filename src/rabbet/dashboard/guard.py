"""Access control and security headers for the dashboard.

No request may come from another site's page. On a port of its own, a request must also have the
token and use one of the server's host names. When mounted, the application says who is admitted.
"""

import hmac
import inspect
import ipaddress
import re
import socket
from collections.abc import Callable, Collection

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

_HOST = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?")

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under `no-referrer` a browser would send our own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def admit_signed_in(authenticate: Callable[[Request], object], request: Request) -> None:
    """Refuse a request from another site, or one that the application does not admit."""
    _refuse_other_sites(request)
    # A sync function may block, as on a database.
    is_async: bool = inspect.iscoroutinefunction(authenticate)
    verdict = authenticate(request) if is_async else await run_in_threadpool(authenticate, request)
    while inspect.isawaitable(verdict):
        verdict = await verdict
    if isinstance(verdict, Response | BaseException):  # Truthy, and surely meant as a refusal.
        raise TypeError(
            f"`authenticate` returned {type(verdict).__name__}, which would admit the request: "
            "to refuse one, return False or raise HTTPException"
        )
    if not verdict:
        raise HTTPException(401, "Sign in to the application to see its dashboard.\n")


def _refuse_other_sites(request: Request) -> None:
    origin, host = request.headers.get("Origin"), request.headers.get("Host", "").lower()
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        raise HTTPException(403, "The dashboard takes no requests from other sites.\n")


class TokenGuard:
    """Checks each request to a dashboard on a port of its own.

    Args:
        token: The secret that a browser must give, in the URL at first and then in a cookie.
        address: The IP address that the server listens on.
        names: Host names to accept besides this machine's own.
    """

    def __init__(self, token: str, address: str, names: Collection[str]) -> None:
        self.token = token
        self._address = ipaddress.ip_address(address)
        self._names = {"localhost", "127.0.0.1", "::1", address, *map(str.lower, names)}
        if not self._address.is_loopback:
            self._names.add(socket.gethostname().lower())

    async def admit(self, request: Request) -> str | None:
        """Refuse a wrong host, origin or token. For a token in the URL, give the cookie to set."""
        host = _HOST.fullmatch(request.headers.get("Host", "").lower())
        if not host or not self._is_ours(host["six"] or host["name"]):
            raise HTTPException(
                403,
                "The dashboard does not answer to this host name. "
                "If the name is yours, start it with `rabbet ui --allow-host NAME`.\n",
            )
        _refuse_other_sites(request)
        # Browsers share cookies between ports, so the cookie's name includes the port.
        cookie = f"rabbet-{host['port'] or 0}"
        if self._matches(request.query_params.get("token", "")):
            # `Lax` lets a link from another site open a page. No GET changes anything.
            return f"{cookie}={self.token}; HttpOnly; Path=/; SameSite=Lax"
        if not self._matches(request.cookies.get(cookie, "")):
            raise HTTPException(
                401,
                "Open the URL that `rabbet ui` printed, with its ?token=. "
                "The token is new each time the dashboard starts.\n",
            )
        return None

    def _matches(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self.token.encode())

    def _is_ours(self, name: str) -> bool:
        # DNS rebinding needs a name, so a listener on every address can take any bare address.
        return name in self._names or (self._address.is_unspecified and _is_address(name))


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
