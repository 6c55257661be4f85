"""Running the service."""

import socket

import uvicorn
from starlette.types import ASGIApp

from sojourn.errors import InputError, require_count

#: How long requests get to finish once the server is told to stop. A client may never finish sending its own.
SHUTDOWN_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    """Bind a socket; port 0 takes any free one."""
    require_count("port", port, 0, 65535)
    if not host.strip():
        raise InputError(
            "host is empty. Give 127.0.0.1 for this machine alone, or 0.0.0.0 for every address."
        )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Connections inherit this. Without it each reply waits 40 ms between its headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server(app: ASGIApp) -> uvicorn.Server:
    """Return a server that logs only faults; start it with `run([listen(host, port)])`."""
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=SHUTDOWN_SECONDS
    )
    return uvicorn.Server(config)
