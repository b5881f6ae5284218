"""OAuth sign-in from the terminal, with a browser on this machine or on another one."""

import queue
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from pipeline.errors import InvalidArgument
from pipeline.operating_system.processes.children import stdin_for_thread
from postroom.cli.terminal import print_note

SIGN_IN_TIMEOUT_SECONDS = 15 * 60


class TerminalSignIn:
    def __init__(self, open_browser: bool) -> None:
        self._open_browser = open_browser
        self._replies: queue.Queue[dict[str, str]] = queue.Queue()
        self._reading_stdin = False
        self.port = 0

    def tell(self, text: str) -> None:
        print_note(text)

    def visit(self, url: str) -> dict[str, str]:
        self._replies = queue.Queue()  # drops replies to an earlier sign-in, which a page reload repeats
        print_note("Sign in at this address:")
        print(f"\n{url}\n", file=sys.stderr, flush=True)
        print_note(
            "In a browser on another machine, the last page fails to load. Paste its address here, and press Enter."
        )
        if self._open_browser:  # in a thread, since some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        if not self._reading_stdin:
            self._reading_stdin = True
            threading.Thread(target=self._read_pasted, daemon=True).start()
        deadline = time.monotonic() + SIGN_IN_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(queue.Empty):
                return self._replies.get(timeout=0.2)  # on Windows, Ctrl-C does not interrupt this wait
        raise InvalidArgument(
            f"No one signed in within {SIGN_IN_TIMEOUT_SECONDS // 60} minutes. Run the command again."
        )

    def accept_redirect(self, url: str) -> bool:
        reply = dict(parse_qsl(urlsplit(url.strip()).query))
        if accepted := "code" in reply or "error" in reply:
            self._replies.put(reply)
        return accepted

    def _read_pasted(self) -> None:
        # Read unbuffered. Otherwise Python would wait at exit for the buffer's lock, which this thread holds.
        with open(stdin_for_thread(), "rb", buffering=0, closefd=False) as pasted:
            for line in pasted:
                if line.strip() and not self.accept_redirect(line.decode(errors="replace")):
                    print_note("That address holds no code. Paste all of it, from the address bar, after signing in.")


@contextmanager
def terminal_sign_in(open_browser: bool) -> Iterator[TerminalSignIn]:
    sign_in = TerminalSignIn(open_browser)

    class RedirectHandler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(b"You can close this page. The terminal says how the sign-in went.")
            self.close_connection = True
            sign_in.accept_redirect(self.path)

        def log_message(self, format: str, *args: object) -> None:
            """Logs nothing, because the URL contains the authorization code."""

    with ThreadingHTTPServer(("127.0.0.1", 0), RedirectHandler) as server:
        sign_in.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield sign_in
        finally:
            server.shutdown()
