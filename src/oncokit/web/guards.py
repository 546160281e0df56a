"""What every request must pass before the app sees it, and the headers on every answer."""

import base64
import hmac
import ipaddress
import logging
import socket
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oncokit.errors import UsageError

# Starlette would spool a file of over 1 MiB to disk. One sample takes about 50 kB.
MOST_UPLOAD = 1_000_000
MOST_UNPACKED = 2_000_000
TOO_LARGE = f"The upload is over the limit of {MOST_UPLOAD / 1e6:g} MB. Send one sample at a time."
SHORTEST_TOKEN = 16

_FORM_ROOM = 20_000  # for the fields beside the file
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_INLINE = "; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]"))
    return None


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


@dataclass(frozen=True)
class Access:
    """Who may ask. `host` is where the server listens, and `names` are other names for it."""

    host: str = "127.0.0.1"
    names: Sequence[str] = ()
    token: str | None = None

    def __post_init__(self) -> None:
        if self.token is None and not all(map(is_loopback, [self.host, *self.names])):
            raise UsageError(
                "Other machines could reach this server, so it needs a token: set ONCOKIT_TOKEN, "
                "or leave out --host and --allow-host."
            )
        if self.token is not None and len(self.token) < SHORTEST_TOKEN:
            raise UsageError(f"The token must have {SHORTEST_TOKEN} characters or more.")

    def knows(self, authority: str) -> bool:
        """Whether a Host header names this server, and not a site that merely resolves to it."""
        name = _without_port(authority)
        if is_loopback(name) or name in map(_without_port, self.names):
            return True
        own = (self.host.lower(), socket.gethostname().lower())
        return not is_loopback(self.host) and (name in own or _address(name) is not None)

    def admits(self, authorization: str) -> bool:
        """A bearer token, or from a browser's prompt the password of any user name."""
        if self.token is None:
            return True
        scheme, _, secret = authorization.partition(" ")
        given = secret.encode("latin-1")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                given = base64.b64decode(given).partition(b":")[2]
        return hmac.compare_digest(given, self.token.encode())


def _without_port(authority: str) -> str:
    name, colon, port = authority.lower().rpartition(":")
    return name if colon and port.isdigit() else authority.lower()


def refusal(status: int, field: str, message: str) -> JSONResponse:
    challenge = {"WWW-Authenticate": 'Basic realm="oncokit"'} if status == 401 else None
    return JSONResponse({"errors": {field: message}}, status, challenge)


class Guard:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if scope["path"] == "/docs":  # Swagger UI starts from an inline script
                    headers["Content-Security-Policy"] += _INLINE
            await send(message)

        if scope["type"] != "http":
            return
        answer = self._refusal(Headers(scope=scope))
        body = None if answer else await _body(receive)
        try:
            if body is None:
                answer = answer or refusal(413, "file", TOO_LARGE)
                await answer(scope, receive, send_with_headers)
            else:
                await self.app(scope, _replay(body, receive), send_with_headers)
        except Exception as error:
            # An exception's message may quote the patient's data, so only its place is logged.
            place = "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger("uvicorn.error").error("%s in\n%s", type(error).__name__, place)
            failed = refusal(500, "request", "The server failed; its log says where.")
            await failed(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "").lower()
        if not self.access.knows(host):
            return refusal(400, "request", "This server is not known by that name (--allow-host).")
        if headers.get("origin", f"http://{host}").lower().partition("://")[2] != host:
            return refusal(403, "request", "Requests from other sites are refused.")
        if not self.access.admits(headers.get("authorization", "")):
            return refusal(401, "request", "Give the token, as the password or a bearer token.")
        return None


async def _body(receive: Receive) -> bytes | None:
    """The whole body, or None once it passes the limit or the client has gone."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MOST_UPLOAD + _FORM_ROOM:
            break
        if not message.get("more_body"):
            return bytes(body)
    return None


def _replay(body: bytes, receive: Receive) -> Receive:
    waiting = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again
