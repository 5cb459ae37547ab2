"""Journaling of the HTTP commands that are refused before they reach the command service."""

import contextlib
import json

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edge.application.journal import CommandJournal

IS_JOURNALED_KEY = "is_refusal_journaled"
"""The key in a request's scope that marks its refusal as already journaled."""
_MAX_PATH_LENGTH = 100


class RefusalJournalMiddleware:
    """ASGI middleware that journals each POST request that gets an error response.

    It must enclose `AccessControlMiddleware`, in order to see that middleware's responses.
    """

    def __init__(self, app: ASGIApp, journal: CommandJournal) -> None:
        self._app = app
        self._journal = journal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_status: int | None = None

        async def send_and_journal(message: Message) -> None:
            nonlocal error_status
            if message["type"] == "http.response.start":
                error_status = message["status"] if message["status"] >= 400 else None
            elif error_status and not scope.get(IS_JOURNALED_KEY):
                scope[IS_JOURNALED_KEY] = True
                self._record_refusal(scope, error_status, message.get("body", b""))
            await send(message)

        await self._app(scope, receive, send_and_journal if scope["method"] == "POST" else send)

    def _record_refusal(self, scope: Scope, status_code: int, body: bytes) -> None:
        reason = f"POST {scope['path'][:_MAX_PATH_LENGTH]}: {status_code}"
        with contextlib.suppress(ValueError, KeyError):
            reason += f" {json.loads(body)['detail']}"
        if user := scope.get("user"):
            actor = scope.get("actor") or user.name or "console"
            self._journal.record_refusal(actor, "request", reason)
        else:
            # The claimed user name is not recorded, because it may be a mistyped token.
            host = scope["client"][0] if scope.get("client") else "unknown"
            self._journal.record_refusal(
                f"client {host}", "request", reason, "unauthenticated requests"
            )
