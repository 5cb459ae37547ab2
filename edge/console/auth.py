"""Authentication, access rights and browser security headers for the console."""

import base64
import binascii
import secrets
from typing import Annotated, Any, NamedTuple, get_args
from urllib.parse import unquote

from fastapi import Depends, Header, HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edge.common.errors import escape_unprintable
from edge.config.console import AccessRight, ConsoleConfig

MAX_BODY_BYTES = 64 << 10
_MAX_ACTOR_LENGTH = 64
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_BASIC_AUTH_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Edge Inspect", charset="UTF-8"'}


class User(NamedTuple):
    """The authenticated sender of a request."""

    name: str | None = None
    """None for `console.token`, and when no token is configured."""
    rights: tuple[AccessRight, ...] = get_args(AccessRight)


class _Credentials(NamedTuple):
    username: str = ""
    token: bytes = b""


def require_right(right: AccessRight) -> Any:
    """Return a route dependency that responds with 403 unless the user has `right`.

    The dependency's value is the actor: the name to record in the journal.
    """

    async def resolve_actor(
        request: Request,
        x_person: Annotated[
            str,
            Header(max_length=800, description="The name to record as the actor, percent-encoded."),
        ] = "",
    ) -> str:
        user: User = request.user
        actor = request.scope["actor"] = _format_actor(user, x_person, request.headers)
        if right not in user.rights:
            raise HTTPException(403, _format_missing_right(user, right))
        return actor

    return Depends(resolve_actor)


class AccessControlMiddleware:
    """ASGI middleware that authenticates requests and adds security headers to responses.

    If any token is configured, every request must carry one. Otherwise the Host header must be a
    loopback name or the listen address.
    """

    def __init__(self, app: ASGIApp, config: ConsoleConfig) -> None:
        self._app = app
        accounts = [(user.token, User(user.name, tuple(user.rights))) for user in config.users]
        if config.token:
            accounts.append((config.token, User()))
        self._accounts = [(token.get_secret_value().encode(), user) for token, user in accounts]
        self._allowed_hosts = {"localhost", "127.0.0.1", "::1", config.listen.host}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        handler = self._authorize_request(scope) or self._app
        await handler(scope, receive, send_with_security_headers)

    def _authorize_request(self, scope: Scope) -> Response | None:
        """Return an error response, or set `scope["user"]` and return None."""
        headers = Headers(scope=scope)
        is_read_request = scope["method"] in ("GET", "HEAD")
        if _is_cross_site_request(headers, is_read_request):
            return _build_error_response(403, "cross-site requests to the console are not allowed")
        user: User | None = User()
        if self._accounts:
            user = self._find_user(_parse_credentials(headers).token)
        elif _parse_host_name(headers) not in self._allowed_hosts:
            # Prevents DNS rebinding, in which another site resolves its own name to 127.0.0.1.
            return _build_error_response(403, "open the console as localhost, or set a token")
        if user is None:
            detail = "authentication is required: give a console token as the password"
            return _build_error_response(401, detail, _BASIC_AUTH_CHALLENGE)
        if is_read_request and "view" not in user.rights:
            return _build_error_response(403, _format_missing_right(user, "view"))
        if "transfer-encoding" in headers:
            return _build_error_response(411, "send the body with a Content-Length header")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _build_error_response(413, f"a body may have at most {MAX_BODY_BYTES} bytes")
        scope["user"] = user
        return None

    def _find_user(self, request_token: bytes) -> User | None:
        for token, user in self._accounts:
            if secrets.compare_digest(request_token, token):
                return user
        return None


def _format_actor(user: User, person_header: str, headers: Headers) -> str:
    claimed_name = unquote(person_header).strip() or _parse_credentials(headers).username
    claimed_name = escape_unprintable(claimed_name)[:_MAX_ACTOR_LENGTH]
    # The claimed name is not verified, so the journal also records the token's owner.
    if user.name and claimed_name and claimed_name != user.name:
        return f"{claimed_name} ({user.name})"
    return user.name or claimed_name or "console"


def _format_missing_right(user: User, right: AccessRight) -> str:
    return f"user {user.name} does not have the {right!r} right"


def _build_error_response(
    status_code: int, detail: str, headers: dict[str, str] | None = None
) -> Response:
    return JSONResponse({"detail": detail}, status_code, headers)


def _is_cross_site_request(headers: Headers, is_read_request: bool) -> bool:
    """Return whether another site's page sent the request. Following a link does not count."""
    if fetch_site := headers.get("sec-fetch-site"):
        is_navigation = is_read_request and headers.get("sec-fetch-dest") == "document"
        return fetch_site not in ("same-origin", "none") and not is_navigation
    # Browsers send Sec-Fetch-Site only to secure origins.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _parse_host_name(headers: Headers) -> str:
    """Return the Host header without its port, and without the brackets of an IPv6 address."""
    host = headers.get("host", "").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _parse_credentials(headers: Headers) -> _Credentials:
    """Parse a Basic or Bearer Authorization header. Anything else gives empty credentials."""
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return _Credentials(token=value)
    if scheme.lower() != b"basic":
        return _Credentials()
    try:
        username, _, token = base64.b64decode(value).partition(b":")
    except binascii.Error:
        return _Credentials()
    return _Credentials(username.decode(errors="replace").strip(), token)
