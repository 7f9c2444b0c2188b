"""Access control and security headers for the dashboard.

A request must have the token, must use one of the server's own host names, and must not come from
another site's page.
"""

import hmac
import ipaddress
import re
import socket
from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler

_HOST = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?")
_COOKIE_TO_SET = web.RequestKey("cookie", str)

_HEADERS = {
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


class Guard:
    """Checks each request, and adds the headers to each response.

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

    @property
    def own_host(self) -> str:
        """The host for a URL by which a browser on this machine reaches the server."""
        if self._address.is_unspecified:
            return "127.0.0.1" if self._address.version == 4 else "[::1]"
        return str(self._address) if self._address.version == 4 else f"[{self._address}]"

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """The middleware that refuses a request with a wrong host, origin or token."""
        written = request.headers.get("Host", "").lower()
        host = _HOST.fullmatch(written)
        if not host or not self._is_ours(host["six"] or host["name"]):
            raise web.HTTPForbidden(
                text="The dashboard does not answer to this host name. "
                "If the name is yours, start it with `rabbet ui --allow-host NAME`.\n"
            )
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{written}", f"https://{written}"):
            raise web.HTTPForbidden(text="The dashboard takes no requests from other sites.\n")
        # Browsers share cookies between ports, so the cookie's name includes the port.
        cookie = f"rabbet-{host['port'] or 0}"
        if self._matches(request.query.get("token", "")):
            request[_COOKIE_TO_SET] = cookie
        elif not self._matches(request.cookies.get(cookie, "")):
            raise web.HTTPUnauthorized(
                text="Open the URL that `rabbet ui` printed, with its ?token=. "
                "The token is new each time the dashboard starts.\n"
            )
        return await handler(request)

    async def seal(self, request: web.Request, response: web.StreamResponse) -> None:
        """Add the security headers and the cookie to any response, even a refusal or a stream."""
        response.headers.update(_HEADERS)
        is_static = isinstance(response, web.FileResponse)
        response.headers["Cache-Control"] = "private, no-cache" if is_static else "no-store"
        if cookie := request.get(_COOKIE_TO_SET):
            setting = f"{cookie}={self.token}; HttpOnly; Path=/; SameSite=Strict"
            response.headers.add("Set-Cookie", setting)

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
