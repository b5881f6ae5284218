"""Requests to Google follow the environment's proxy variables."""

import base64
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pipeline.settings import Settings
from pipeline.sources.gmail.auth.connecting import obtain_credentials
from tests.pipeline.sources.gmail.test_connecting import Person

ADA = "ada@example.com"


@pytest.fixture
def tunnels(gmail_service, monkeypatch):
    """Configures a proxy that only connects to the simulator, and yields the login used for each tunnel."""
    logins = []

    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            logins.append(base64.b64decode(self.headers["Proxy-Authorization"].split()[1]))
            with socket.create_connection(("127.0.0.1", int(gmail_service.url.rpartition(":")[2]))) as simulator:
                self.send_response(200)
                self.end_headers()
                other = {simulator: self.connection, self.connection: simulator}
                while (ready := select.select(list(other), [], [], 10)[0]) and (data := ready[0].recv(65536)):
                    other[ready[0]].sendall(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://office:p%40ss@127.0.0.1:{server.server_port}")
        yield logins
        server.shutdown()


@pytest.mark.parametrize(("no_proxy", "logins"), [("", [b"office:p@ss"] * 2), ("example.com, 127.0.0.1", [])])
def test_the_api_and_the_token_endpoint_follow_the_proxy(
    gmail_service, tunnels, tmp_path, monkeypatch, no_proxy, logins
):
    monkeypatch.setenv("no_proxy", no_proxy)
    gmail_service.add_account(ADA)
    key = gmail_service.oauth.write_service_account(tmp_path / "key.json")
    settings = Settings(home=tmp_path, gmail_api_url=gmail_service.url)
    assert obtain_credentials(key, ADA, settings, Person(), write=True)["write"]
    assert tunnels == logins
