"""Serving an application on loopback for the length of a block."""

from contextlib import contextmanager
from threading import Thread

from sojourn.service.server import listen, server

TOKEN = "a-token-for-testing"


@contextmanager
def serving(app):
    running = server(app)
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            running.should_exit = True
            thread.join()
