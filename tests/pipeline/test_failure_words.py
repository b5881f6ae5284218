import socket

import httpx
import pytest

from pipeline.failure_words import connection_failure


@pytest.mark.parametrize(
    ("listens", "words"), [(False, "the connection was refused"), (True, "no answer came in time")]
)
def test_a_failed_connection_is_described_in_words(listens, words):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        with pytest.raises(httpx.HTTPError) as raised:
            httpx.get(f"http://127.0.0.1:{server.getsockname()[1]}", timeout=httpx.Timeout(30, read=0.05))
    assert connection_failure(raised.value) == words
