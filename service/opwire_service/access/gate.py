"""Stands before every application, so that a new route is closed until it is listed as open."""

from dataclasses import dataclass

from starlette.requests import Request, cookie_parser
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from opwire_service.access import signin
from opwire_service.access.hosts import host_name, is_loopback, is_same_origin
from opwire_service.access.tokens import Tokens
from opwire_service.api.problems import Kind, Problem

# For probes, which hold no token and call a container by whatever address it has.
OPEN_PATHS = ("/healthz", "/readyz")
_KEY_WITHOUT_TOKENS = "0" * 32


@dataclass(frozen=True)
class Gate:
    """Leaves the token's name in `request.state.caller`; None where the server has no tokens.

    A WebSocket's `state.caller_key` stands for the name and the secret together, and may name a folder.
    """

    app: ASGIApp
    tokens: Tokens | None
    # Names besides loopback's. None admits any, where the token alone keeps strangers out.
    hosts: frozenset[str] | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None if scope["type"] == "lifespan" else await self._turn_away(scope, receive)
        await (answer or self.app)(scope, receive, send)

    def admits(self, headers: dict[bytes, bytes]) -> bool:
        """To a route that is not open to all."""
        return not self._foreign(headers) and (
            self.tokens is None or _caller(headers, self.tokens) is not None
        )

    async def _turn_away(self, scope: Scope, receive: Receive) -> Response | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        state = scope.setdefault("state", {})
        state["caller"], state["caller_key"] = None, _KEY_WITHOUT_TOKENS
        is_probe = scope["path"] in OPEN_PATHS and scope.get("method") in ("GET", "HEAD")
        if is_probe and self.tokens is not None:
            return None
        if problem := self._foreign(headers):
            return problem.response()
        if self.tokens is None:
            return None
        if scope["type"] == "http" and scope["path"] in signin.PATHS:
            return await signin.answer(Request(scope, receive), self.tokens)
        state["caller"] = _caller(headers, self.tokens)
        if state["caller"] is not None:
            state["caller_key"] = (
                self.tokens.key_of(state["caller"]) if scope["type"] == "websocket" else None
            )
            return None
        if scope.get("method") == "GET" and b"text/html" in headers.get(b"accept", b""):
            return signin.page(Request(scope))
        detail = (
            "the token is not one of this server's"
            if b"authorization" in headers
            else "this server needs a token: set OPWIRE_TOKEN, or send `Authorization: Bearer TOKEN`"
        )
        return Problem(Kind.UNAUTHORIZED, detail).response(signin.CHALLENGE)

    def _foreign(self, headers: dict[bytes, bytes]) -> Problem | None:
        authority = headers.get(b"host", b"").decode("latin-1")
        if self.hosts is not None:
            name = host_name(authority)
            if name is None or not (name in self.hosts or is_loopback(name)):
                detail = f"this server does not answer to Host {authority[:100]!r}; --allow-host adds a name"
                return Problem(Kind.FORBIDDEN_HOST, detail)
        origin = headers.get(b"origin")
        if origin is not None and not is_same_origin(origin.decode("latin-1"), authority):
            detail = f"pages of Origin {origin[:100].decode('latin-1')!r} may not call this server"
            return Problem(Kind.FORBIDDEN_ORIGIN, detail)
        return None


def _caller(headers: dict[bytes, bytes], tokens: Tokens) -> str | None:
    if b"authorization" in headers:
        scheme, _, token = headers[b"authorization"].partition(b" ")
        return tokens.name_of(token.strip()) if scheme.lower() == b"bearer" else None
    cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
    return tokens.name_in_cookie(
        cookies.get(signin.cookie_name(headers.get(b"host", b"").decode("latin-1")), "")
    )
