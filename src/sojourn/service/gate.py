"""What every request passes first: the token and the limit on size."""

from asyncio import CancelledError
from base64 import b64decode
from hmac import compare_digest

from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sojourn.errors import InputError

SHORTEST_TOKEN = 16
MOST_REQUEST_BYTES = 2**20

# Pages hold their own styles and pictures, and no script.
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
        b"frame-ancestors 'none'",
    ),
]


def require_token(token: str) -> None:
    """Refuse a token that is easy to guess or cannot stand in a header."""
    if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()) or " " in token:
        raise InputError(f"The token must be at least {SHORTEST_TOKEN} ASCII characters, without spaces.")


class Gate:
    """ASGI middleware that lets through only requests with the token and of a bounded size."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app = app
        self.token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse a request, or read its body and pass it on."""
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        reading = scope.get("method") == "GET"
        if not (reading and scope["path"] == "/health") and not self._admits(scope, reading):
            refusal = {"detail": "Send the token as 'Authorization: Bearer ...', or as a browser's password."}
            challenge = {"WWW-Authenticate": 'Basic realm="sojourn"' if reading else "Bearer"}
            if b"text/html" in dict(scope["headers"]).get(b"accept", b""):
                advice = (
                    "Load this page again, and give the experiment's token as the password, "
                    "with any user name."
                )
                return await PlainTextResponse(advice, 401, challenge)(scope, receive, send)
            return await JSONResponse(refusal, 401, challenge)(scope, receive, send)

        body, more = bytearray(), True
        while more:
            try:
                message = await receive()
            except CancelledError:  # the server is stopping, and nothing has been done yet
                refusal = {"detail": "The server is stopping. Repeat the request later."}
                return await JSONResponse(refusal, 503, {"Connection": "close"})(scope, receive, send)
            if message["type"] != "http.request":
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > MOST_REQUEST_BYTES:
                refusal = {
                    "detail": f"A request may hold {MOST_REQUEST_BYTES:,} bytes. Send smaller batches."
                }
                return await JSONResponse(refusal, 413, {"Connection": "close"})(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        return await self.app(scope, receive_again, send_with_headers if reading else send)

    def _admits(self, scope: Scope, reading: bool) -> bool:
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            return compare_digest(given, self.token)
        # A browser repeats a password unasked, even for another site's form, so a password can only read.
        if scheme.lower() == b"basic" and reading:
            try:
                return compare_digest(b64decode(given).partition(b":")[2], self.token)
            except ValueError:
                return False
        return False
