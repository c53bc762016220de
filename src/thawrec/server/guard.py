"""Who may ask: the holder of the token or, without one, programs and pages on this computer."""

import hmac
import ipaddress
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from thawrec.server.problems import problem


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(64)
def _names_loopback(header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{header.decode()}").hostname or "")
    except ValueError:
        return False


def _is_cross_origin(headers: dict[bytes, bytes]) -> bool:
    """Browsers say so themselves, which holds behind a proxy that rewrites Host; or else Origin shows it."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


class Guard:
    """`public` paths hold no data, so they need no token and any site may link to them."""

    def __init__(self, app: ASGIApp, token: str | None, public: Collection[str]) -> None:
        self._app, self._token, self._public = app, token.encode() if token else None, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope["path"], dict(scope["headers"])) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, path: str, headers: dict[bytes, bytes]) -> Response | None:
        # Another site can point its own name at 127.0.0.1, and then counts as this server's origin.
        if self._token is None and not _names_loopback(headers.get(b"host", b"")):
            return problem(403, "Without a token, the server answers only to localhost or a loopback address as Host.")
        if path in self._public:
            return None
        if _is_cross_origin(headers):
            return problem(403, "Pages from other origins can't call this server. Call it from your backend.")
        if self._token is not None:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token, self._token):
                return problem(401, "Send the token as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})
        return None
